"""The training loop."""

import contextlib
import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

import torch
from torch import nn
from torch.optim import Optimizer

from feedline.errors import FeedlineError, listing
from feedline.loader.loader import Loader
from feedline.loader.transfer import Transfer
from feedline.order.hashing import key_of
from feedline.system.signals import StopRequest
from feedline.system.terminal import showing_the_log
from feedline.tasks.criterion import Criterion
from feedline.tasks.task import Summary, Task
from feedline.train.course import Course, LoaderCourse, PlainCourse
from feedline.train.evaluation import evaluate
from feedline.train.fetching import Fetcher, Halt
from feedline.train.generators import seed_step
from feedline.train.group import Group
from feedline.train.journal import Callback, Journal
from feedline.train.keeper import Keeper
from feedline.train.learner import Learner
from feedline.train.optimizers import build_optimizer
from feedline.train.schedules import Schedule
from feedline.train.setup import (
    make_task,
    plan_feed,
    read_timeout,
    require_validation,
    settle_keys,
    validation_digest,
)
from feedline.train.state import State
from feedline.train.tally import Moment, Reading, Readings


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
        overwrite: Delete the run that is in `out`, and start afresh.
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
        overwrite: bool = False,
        device: str | torch.device | None = None,
        callback: Callback | None = None,
        **keys: Any,
    ) -> None:
        group, feed = Group(device), plan_feed(loader) or plan_feed(val)
        task = make_task(feed, task, loss.to(group.device) if isinstance(loss, nn.Module) else loss)
        plan = feed.plan if feed else None
        settled = settle_keys(task, plan, {**keys, "optimizer": optimizer}, lr)
        if val is None:
            require_validation(settled)

        self.model = model.to(group.device)
        if not isinstance(optimizer, Optimizer):
            optimizer = build_optimizer(settled.optimizer, self.model, group.device)
        self.optimizer = optimizer

        self._course: Course = (
            LoaderCourse(loader) if isinstance(loader, Loader) else PlainCourse(loader)
        )
        self._schedule = Schedule(settled.schedule, optimizer, self._course)
        self._learner = Learner(self.model, task, optimizer, settled, group)
        self._keeper = Keeper(out, group, feed, settled)
        self._journal = Journal(group.rank == 0, self._keeper.folder, callback)
        self._state = State(self._course, self._schedule, self._learner, self._journal)

        self._group, self._task, self._keys = group, task, settled
        self._loader, self._val, self._val_every = loader, val, keys.get("val_every")
        self._given_epochs = self._epochs = epochs or self._course.epochs
        self._transfer, self._stop = Transfer(group.device), StopRequest()
        self._fetcher = Fetcher(group, self._stop, read_timeout(loader, val))
        with showing_the_log(), self._keeper.locked(overwrite):
            self._keeper.resume(self._state, validation_digest(val))
            if not self._is_finished():  # or else `fit` may yet refuse, and must change nothing
                self._keeper.begin(self._state)

    def train_epoch(self, data: Iterable[Any] | None = None) -> dict[str, float]:
        """Train to the end of the epoch, or once through `data`, and move the schedule."""
        course, validate = self._course, self._schedule.name == "plateau"
        if data is None and course.epochs is not None and course.epoch >= course.epochs:
            raise FeedlineError(f"The plan's {course.epochs} epochs are all done.")
        with self._running(bar=False):
            if self._state.epoch_is_unclosed:
                self._close_epoch(validate)
            self._train(data)
            return self._close_epoch(validate)

    def evaluate(self, data: Iterable[Any] | None = None) -> dict[str, float]:
        """The figures on the validation data, or on `data`. This changes no training state."""
        data = self._val if data is None else data
        if data is None:
            raise FeedlineError(
                "There is nothing to evaluate on: give the trainer `val`, or pass data."
            )
        return self._evaluate(data, Fetcher(self._group, StopRequest(), read_timeout(data))).figures

    def fit(self, epochs: int | None = None) -> dict[str, float]:
        """Train until `epochs` are done in all, and give the last validation's figures."""
        limits = (epochs or self._given_epochs, self._course.epochs)
        self._epochs = min(filter(None, limits), default=None)
        if self._epochs is None:
            raise FeedlineError(
                "This data does not say how long training is: call fit(epochs=...)."
            )
        if self._is_finished():
            self._keeper.require_unchanged(self._state)
        with showing_the_log(), self._running(bar=True):
            for stage in self._schedule.held_at_zero(self._epochs):
                self._journal.warn(
                    "Stage %s holds a learning rate of 0, so it will learn nothing. Give the "
                    "schedule a `floor`, such as 0.05.",
                    stage,
                )
            if self._state.epoch_is_unclosed:
                self._close_epoch(validate=True)
            while not self._is_finished():
                self._train(None)
                self._close_epoch(validate=True)
            if self._course.epoch < self._epochs:
                best = self._state.best
                self._journal.say(
                    "Stopping early: no better %s in %d validations.", best.monitor, best.stale
                )
            self._update_report(final=True)
        return dict(self._state.figures)

    def _train(self, other: Iterable[Any] | None) -> None:
        """The steps of one epoch, of the trainer's own data or of `other`."""
        course, group, own = self._course, self._group, other is None
        step, epoch, stage = course.step, course.epoch, course.stage_at(course.step)
        before = course.stage_at(step - 1) if step else None
        if stage.name and stage is not before:
            self._journal.stage_begins(stage, before, step)
        saves = own and course.resumes_anywhere
        readings, batches = Readings(group.device), course.batches(other)
        self.model.train()
        queued = time.perf_counter()
        try:
            while True:
                asked = time.perf_counter()
                fetched = self._fetcher.next(batches, saves and self._keeper.is_overdue)
                waited = time.perf_counter() - asked
                if not fetched.every:
                    break
                if own and course.seed is not None:
                    seed_step(key_of("step", course.seed, step, group.rank), group.device)
                lr = self._schedule.move_to(step, self._epochs)
                batch = self._transfer(fetched.batch)
                outcome = self._learner.step(batch, stage.batch_size if own else None)
                previous, queued = queued, time.perf_counter()
                moment = Moment(step, epoch, stage.name, lr, waited, queued - previous)
                readings.add(moment, outcome)
                step, every = course.step, self._keys.checkpoint_every
                due = step % every == 0 if every else fetched.save
                save = saves and due and not course.between_epochs
                self._read(readings.due(everything=save), own)
                if save:
                    self._keeper.save_checkpoint(self._state)
                    self._update_report(final=False)
        except Halt:
            course.return_to(step)
            self._read(readings.due(everything=True), own)
            raise
        if fetched.some:
            raise FeedlineError(
                f"At step {step:,} some ranks' data has ended and others' has not. Give every "
                "rank as many batches, as fl.Loader does."
            )
        self._read(readings.due(everything=True), own)

    def _read(self, readings: Iterable[Reading], own: bool) -> None:
        for reading in readings:
            if not math.isfinite(reading.loss):
                raise self._diverged(reading, self._loader if own else None)
            self._journal.step_done(reading)

    def _close_epoch(self, validate: bool) -> dict[str, float]:
        """Validate if that is due, save, and give the epoch's training figures."""
        state, course = self._state, self._course
        trained = self._journal.epoch_done()
        stage = course.stage_at(max(course.step - 1, 0))
        every = self._val_every or stage.val_every or self._keys.val_every
        last = course.epoch == self._epochs
        if self._val is None:
            state.figures = trained
        elif validate and (course.epoch % every == 0 or last):
            self._validate(self._val)
            if not stage.hold_lr:
                self._schedule.note_validation(state.figures)
        state.closed = course.step
        self._schedule.move_to(course.step, self._epochs)
        self._keeper.save_checkpoint(state)
        self._keeper.save_models(state)
        if self._group.most(self._stop.signal)[0] and not last:
            raise Halt(None, stuck=False)
        self._update_report(final=False)
        return trained

    def _validate(self, data: Iterable[Any]) -> None:
        state, step = self._state, self._course.step
        if state.best.step is None:  # a mistake that the first validation shows must cost nothing
            self._keeper.save_checkpoint(state)
        summary = self._evaluate(data, self._fetcher)
        usual = self._task.monitor if self._task.monitor in summary.figures else "loss"
        state.best.note(summary.figures, self._keys.monitor or usual, step)
        state.figures = summary.figures
        self._journal.validated(summary, state.best.step == step)

    def _evaluate(self, data: Iterable[Any], fetcher: Fetcher) -> Summary:
        return evaluate(self._learner.result, self._task, data, self._group, self._keys, fetcher)

    def _is_finished(self) -> bool:
        """Whether no step is left to train, because all are done or by `early_stop`."""
        best, patience = self._state.best, self._keys.early_stop
        if patience and best.stale >= patience and self._keys.monitor in (None, best.monitor):
            return self._course.between_epochs
        return self._epochs is not None and self._course.epoch >= self._epochs

    def _update_report(self, final: bool) -> None:
        if self._keeper.path:  # its pictures are made from the data, which may hang
            self._fetcher.attend(lambda: self._keeper.update_report(final))

    @contextlib.contextmanager
    def _running(self, bar: bool) -> Iterator[None]:
        """Stop signals are caught only if there is a folder to save to."""
        with (
            self._stop.listening() if self._keeper.path else contextlib.nullcontext(),
            self._group.in_step(),
            self._keeper.locked(),
            self._journal.progress.showing(
                self._course.steps(self._epochs), self._epochs, bar and self._group.rank == 0
            ),
            self._fetcher.running(),
        ):
            self._keeper.begin(self._state)
            try:
                yield
            except Halt as halt:
                self._save_and_leave(halt)

    def _save_and_leave(self, halt: Halt) -> NoReturn:
        course, keeper = self._course, self._keeper
        can_save = course.resumes_anywhere or self._state.epoch_is_unclosed
        signal, lost = self._group.most(self._stop.signal, not can_save)
        if course.step and not lost:
            if not keeper.has_saved(self._state):
                keeper.save_checkpoint(self._state)
            keeper.save_models(self._state)
        if keeper.path:
            self._journal.say(
                "Stopped at step %s. Run the same command to go on%s.",
                f"{course.step:,}",
                " from the start of this epoch" if lost and not course.between_epochs else "",
            )
        with contextlib.suppress(Halt):
            self._fetcher.attend(lambda: keeper.close_report(reads_data=not halt.stuck))
        if halt.error:
            raise halt
        raise SystemExit(128 + signal)

    def _diverged(self, reading: Reading, data: Iterable[Any] | None) -> FeedlineError:
        step = reading.moment.step
        message = f"The loss is {reading.loss} at step {step:,}; nothing was saved after it."
        if isinstance(data, Loader):
            ids = [id_ for share in self._group.gather(data.ids(step)) for id_ in share]
            message += f" That step's ids are {listing(ids, 1024)}."
        return FeedlineError(f"{message} Look at that batch, or try a lower `lr` or `clip_grad`.")
