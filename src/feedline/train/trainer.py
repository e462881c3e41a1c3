"""The training loop."""

import contextlib
import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import nn
from torch.optim import Optimizer

from feedline.errors import FeedlineError, listing
from feedline.loader.loader import Loader
from feedline.loader.transfer import Transfer, find_device
from feedline.models.build import Built
from feedline.order.hashing import key_of
from feedline.plan.messages import at
from feedline.plan.training import OptimizerKeys, ScheduleKeys
from feedline.system.signals import StopRequest
from feedline.tasks.criterion import Criterion
from feedline.tasks.task import Summary, Task
from feedline.train.best import Best
from feedline.train.course import LoaderCourse, PlainCourse
from feedline.train.evaluation import evaluate
from feedline.train.group import Group
from feedline.train.journal import Callback, Journal
from feedline.train.keeper import Keeper, State
from feedline.train.learner import Learner, compute_dtype
from feedline.train.optimizers import build_optimizer
from feedline.train.run_folder import RunFolder
from feedline.train.schedules import Schedule
from feedline.train.setup import make_task, plan_feed, settle_keys
from feedline.train.sync_bn import synchronise_batch_norm
from feedline.train.tally import Moment, Readings


class Trainer:
    """Trains `model` on a feedline loader, or on any iterable of `(input, target)`.

    Args:
        val: Validation data of the same kind.
        optimizer: A name, a mapping as in a plan, or a torch optimizer.
        lr: Short for the optimizer's `lr`.
        loss: `f(output, target)`, a mean over samples. By default cross-entropy.
        task: In place of the plan's task, or for batches that are not pairs.
        epochs: How long training is, if the data does not say.
        out: A folder for checkpoints and logs. A run that is there is resumed.
        device: By default CUDA, then MPS, then the CPU.
        callback: Called on rank 0 with each line of `metrics.jsonl`, as a dict.
        keys: A plan's training keys: `schedule`, `ema`, `clip_grad`, `precision`, `compile`,
            `micro_batch`, `sync_bn`, `val_every`, `early_stop`, `monitor`, `checkpoint_every`.
            Those not given come from the loader's plan.
    """

    def __init__(
        self,
        model: nn.Module,
        loader: Iterable[Any] | None = None,
        val: Iterable[Any] | None = None,
        *,
        optimizer: str | Mapping[str, Any] | Optimizer | None = None,
        lr: float | None = None,
        loss: Criterion | None = None,
        task: Task | None = None,
        epochs: int | None = None,
        out: str | os.PathLike[str] | None = None,
        device: str | torch.device | None = None,
        callback: Callback | None = None,
        **keys: Any,
    ) -> None:
        # `fl.train` passes what it built, so that the model file can say how to build it again.
        built = model if isinstance(model, Built) else None
        feed = plan_feed(loader) or plan_feed(val)
        self._group = group = Group(find_device(device))
        self._task = make_task(
            feed, task, loss.to(group.device) if isinstance(loss, nn.Module) else loss
        )
        own = optimizer if isinstance(optimizer, Optimizer) else None
        if own and lr is not None:
            raise FeedlineError("A torch optimizer has its own rate, so leave `lr` out.")
        arguments = {**keys, "optimizer": None if own else optimizer}
        self._keys = settle_keys(self._task, feed and feed.plan, arguments, lr)
        self._val, self._val_every = val, keys.get("val_every")
        self.model: nn.Module = (built.model if built else model).to(group.device)
        if self._keys.sync_bn and group.size > 1:
            self.model = synchronise_batch_norm(self.model, group.device)
        with at("optimizer"):
            self.optimizer = own or build_optimizer(
                self._keys.optimizer or OptimizerKeys(), self.model, group.device
            )
        with at("schedule"):
            schedule = Schedule(self._keys.schedule or ScheduleKeys(), self.optimizer)
        if val is None and (schedule.name == "plateau" or self._keys.early_stop):
            needs = "`early_stop`" if self._keys.early_stop else "The plateau schedule"
            raise FeedlineError(f"{needs} needs validation data: give `val`, or a `holdout`.")
        course = LoaderCourse(loader) if isinstance(loader, Loader) else PlainCourse(loader)
        path = None if out is None else Path(out).expanduser()
        folder = RunFolder(path) if path and group.rank == 0 else None
        learner = Learner(self.model, self._task, self.optimizer, self._keys, group)
        journal = Journal(group.rank == 0, folder, callback)
        self._state = State(course, learner, schedule, journal, Best(self._keys.monitor or ""))
        self._loader, self._epochs = loader, epochs or course.epochs
        self._transfer, self._stop = Transfer(group.device), StopRequest()
        self._keeper = path and Keeper(path, folder, self._state, group, feed, built)
        if self._keeper:
            self._keeper.resume()
            self._keeper.close()

    def train_epoch(self, data: Iterable[Any] | None = None) -> dict[str, float]:
        """Train to the end of the epoch, or once through `data`, and move the schedule."""
        course = self._state.course
        if data is None and course.epochs is not None and course.epoch >= course.epochs:
            raise FeedlineError(f"The plan's {course.epochs} epochs are all done.")
        with self._running(bar=False):
            self._train(data)
            return self._close_epoch(may_validate=self._state.schedule.name == "plateau")

    def evaluate(self, data: Iterable[Any] | None = None) -> dict[str, float]:
        """The figures on the validation data, or on `data`. This changes no training state."""
        data = self._val if data is None else data
        if data is None:
            raise FeedlineError(
                "There is nothing to evaluate on: give the trainer `val`, or pass data."
            )
        summary = self._evaluate(data, None)
        assert summary is not None
        return summary.figures

    def fit(self, epochs: int | None = None) -> dict[str, float]:
        """Train until `epochs` are done in all, and give the last validation's figures."""
        state, course = self._state, self._state.course
        self._epochs = min(filter(None, (epochs or self._epochs, course.epochs)), default=None)
        if self._epochs is None:
            raise FeedlineError(
                "This data does not say how long training is: call fit(epochs=...)."
            )
        with self._running(bar=True):
            if course.between_epochs and state.journal.last and state.closed != course.step:
                self._close_epoch(may_validate=True)  # the run was stopped before it got to this
            while course.epoch < self._epochs and not self._stopped_early():
                self._train(None)
                self._close_epoch(may_validate=True)
            if self._keeper:
                self._keeper.update_report(final=True)
        return dict(state.figures)

    def _train(self, other: Iterable[Any] | None) -> None:
        """The steps of one epoch."""
        state, course = self._state, self._state.course
        readings, every = Readings(self._group.device), self._keys.checkpoint_every
        step, epoch, stage = course.step, course.epoch, course.stage_at(course.step)
        before = course.stage_at(step - 1) if step else None
        if stage.name and stage is not before:
            state.journal.stage_begins(stage, before, step)
        global_size = stage.batch_size if other is None else None
        self.model.train()
        self._set_rate()
        clock = time.perf_counter()
        for batch in course.batches(other):
            waited = time.perf_counter() - clock
            if course.seed is not None and other is None:
                seed_step(key_of("step", course.seed, step, self._group.rank), self._group.device)
            lr = float(self.optimizer.param_groups[0]["lr"])
            outcome = state.learner.step(
                self._transfer(batch), global_size, bool(self._stop.signal)
            )
            seconds = time.perf_counter() - clock
            readings.add(Moment(step, epoch, stage.name, lr, waited, seconds), outcome)
            step = course.step
            self._set_rate()
            stop = self._read(readings.due())
            if stop and not course.resumes_anywhere:
                self._exit(save=False)
            due = every and step % every == 0 and not course.between_epochs
            if self._keeper and (stop or (due and course.resumes_anywhere)):
                if self._read(readings.due(everything=True)) or stop:
                    self._exit(save=True)
                self._keeper.save_checkpoint()
                self._keeper.update_report(final=False)
            clock = time.perf_counter()
        self._read(readings.due(everything=True))

    def _read(self, readings: Iterable[Any]) -> bool:
        """Log the readings, and say whether any rank has been asked to stop."""
        stop = False
        for reading in readings:
            if not math.isfinite(reading.loss):
                raise self._diverged(reading.moment.step, reading.loss)
            self._state.journal.step_done(reading)
            stop = stop or reading.stop
        return stop

    def _close_epoch(self, may_validate: bool) -> dict[str, float]:
        """Validate if that is due, save, and give the epoch's training figures."""
        state, course = self._state, self._state.course
        trained = state.journal.epoch_done()
        stage = course.stage_at(max(course.step - 1, 0))
        every = self._val_every or stage.val_every or self._keys.val_every
        if self._val is None:
            state.figures = trained
        elif may_validate and (course.epoch % every == 0 or course.epoch == self._epochs):
            summary = self._evaluate(self._val, self._stop)
            if summary is None:
                self._exit(save=True)
            state.figures = summary.figures
            state.best.monitor = state.best.monitor or (
                self._task.monitor if self._task.monitor in summary.figures else "loss"
            )
            state.best.note(summary.figures, course.step)
            state.journal.validated(summary, state.best.step == course.step)
            if state.schedule.name == "plateau" and not stage.hold_lr:
                state.schedule.note_loss(summary.figures["loss"])
        state.closed = course.step
        self._set_rate()
        if self._keeper:
            self._keeper.save_checkpoint()
            self._keeper.save_models()
            self._keeper.update_report(final=False)
            if course.epoch != self._epochs and self._group.most(self._stop.signal)[0]:
                self._exit(save=False)
        return trained

    def _evaluate(self, data: Iterable[Any], stop: StopRequest | None) -> Summary | None:
        dtype = compute_dtype(self._keys.precision, self._group.device)
        model = self._state.learner.result
        return evaluate(model, self._task, data, self._group, dtype, self._keys.micro_batch, stop)

    def _set_rate(self) -> None:
        course, schedule = self._state.course, self._state.schedule
        steps = schedule.keys.warmup_steps
        warmup = course.position(steps).epochs if steps else schedule.keys.warmup_epochs or 0
        schedule.move_to(
            course.position(course.step), warmup, course.scheduled_epochs(self._epochs)
        )

    def _stopped_early(self) -> bool:
        best, patience = self._state.best, self._keys.early_stop
        if patience is None or best.stale < patience:
            return False
        self._state.journal.say(
            "Stopping early: no better %s in %d validations.", best.monitor, best.stale
        )
        return True

    @contextlib.contextmanager
    def _running(self, bar: bool) -> Iterator[None]:
        """Hold the run's folder and catch stop signals, if there is a folder to save to."""
        with contextlib.ExitStack() as stack:
            if self._keeper:
                self._keeper.open()
                stack.callback(self._keeper.close)
                stack.enter_context(self._stop.listening())
            steps = self._state.course.steps(self._epochs)
            bar = bar and self._group.rank == 0
            stack.enter_context(self._state.journal.progress.showing(steps, self._epochs, bar))
            yield

    def _exit(self, save: bool) -> NoReturn:
        (signal,) = self._group.most(self._stop.signal)
        if save and self._keeper:
            self._keeper.save_checkpoint()
            self._keeper.save_models()
        self._state.journal.say(
            "Stopped at step %s. Run the same command to go on.", f"{self._state.course.step:,}"
        )
        raise SystemExit(128 + signal)

    def _diverged(self, step: int, loss: float) -> FeedlineError:
        message = f"The loss is {loss} at step {step:,}; no checkpoint was written after it."
        if isinstance(self._loader, Loader):
            ids = [id_ for share in self._group.gather(self._loader.ids(step)) for id_ in share]
            message += f" That step's ids are {listing(ids, 1024)}."
        return FeedlineError(f"{message} Look at that batch, or try a lower `lr` or `clip_grad`.")


def seed_step(key: int, device: torch.device) -> None:
    """Make dropout a function of the step, so that no generator's state needs saving."""
    torch.default_generator.manual_seed(key)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(key)
    elif device.type == "mps":
        torch.mps.manual_seed(key)
