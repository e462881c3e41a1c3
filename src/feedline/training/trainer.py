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
from feedline.loader.workers.transfer import Transfer
from feedline.order.hashing import key_of
from feedline.system.signals import StopRequest
from feedline.system.terminal import showing_the_log
from feedline.training.checkpoints.checkpointer import Checkpointer
from feedline.training.checkpoints.state import State
from feedline.training.cursor import IterableCursor, LoaderCursor, TrainingCursor
from feedline.training.evaluation import evaluate
from feedline.training.freezing import require_freezable
from feedline.training.generators import seed_step
from feedline.training.logs.meters import LossQueue, StepFacts, StepLoss
from feedline.training.logs.training_log import Callback, TrainingLog
from feedline.training.optimizers import build_optimizer
from feedline.training.ranks.fetching import Fetcher, Halt
from feedline.training.ranks.group import Group
from feedline.training.schedules import Schedule
from feedline.training.setup import (
    make_task,
    plan_builder,
    read_timeout,
    require_validation,
    settle_keys,
    some_targets,
    validation_digest,
)
from feedline.training.step import TrainStep
from feedline.training.task import Criterion, Summary, Task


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
        keys: A plan's training keys: `schedule`, `freeze`, `ema`, `clip_grad`, `precision`,
            `compile`, `micro_batch`, `sync_bn`, `val_every`, `early_stop`, `monitor`,
            `checkpoint_every`. Those not given come from the loader's plan.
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
        group, builder = Group(device), plan_builder(loader) or plan_builder(val)
        loss = loss.to(group.device) if isinstance(loss, nn.Module) else loss
        monitor = keys.get("monitor")
        task = make_task(builder, task, loss, monitor if isinstance(monitor, str) else None)
        plan = builder.plan if builder else None
        settled = settle_keys(task, plan, {**keys, "optimizer": optimizer}, lr, model)
        if val is None:
            require_validation(settled)

        if builder:
            targets = some_targets(builder) if plan_builder(loader) else ()
            task.prepare_model(model, len(builder.classes), targets)
        self.model = model.to(group.device)
        if not isinstance(optimizer, Optimizer):
            optimizer = build_optimizer(settled.optimizer, self.model, group.device)
        self.optimizer = optimizer

        self._cursor: TrainingCursor = (
            LoaderCursor(loader) if isinstance(loader, Loader) else IterableCursor(loader)
        )
        require_freezable(self.model, settled.freeze or (), "freeze")
        for number, stage in enumerate(self._cursor.stages):
            require_freezable(self.model, stage.freeze or (), f"stages[{number}].freeze")
        self._schedule = Schedule(settled.schedule, optimizer, self._cursor)
        self._train_step = TrainStep(self.model, task, optimizer, settled, group)
        self._checkpointer = Checkpointer(out, group, builder, settled)
        self._log = TrainingLog(group.rank == 0, self._checkpointer.folder, callback)
        self._state = State(self._cursor, self._schedule, self._train_step, self._log)

        self._group, self._task, self._keys = group, task, settled
        self._loader, self._val, self._val_every = loader, val, keys.get("val_every")
        self._given_epochs = self._epochs = epochs or self._cursor.epochs
        self._overwrote = overwrite
        self._transfer, self._stop = Transfer(group.device), StopRequest()
        self._fetcher = Fetcher(group, self._stop, read_timeout(loader, val))
        with showing_the_log(), self._checkpointer.locked(overwrite):
            self._checkpointer.resume(self._state, validation_digest(val))
            if not self._is_finished():  # or else `fit` may yet refuse, and must change nothing
                self._checkpointer.begin(self._state)

    def train_epoch(self, data: Iterable[Any] | None = None) -> dict[str, float]:
        """Train to the end of the epoch, or once through `data`, and move the schedule."""
        cursor, validate = self._cursor, self._schedule.name == "plateau"
        if data is None and cursor.epochs is not None and cursor.epoch >= cursor.epochs:
            raise FeedlineError(f"The plan's {cursor.epochs} epochs are all done.")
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
        limits = (epochs or self._given_epochs, self._cursor.epochs)
        self._epochs = min(filter(None, limits), default=None)
        if self._epochs is None:
            raise FeedlineError(
                "This data does not say how long training is: call fit(epochs=...)."
            )
        if self._is_finished():
            self._checkpointer.require_unchanged(self._state)
        with showing_the_log(), self._running(bar=True):
            for stage in self._schedule.held_at_zero(self._epochs):
                self._log.warn(
                    "Stage %s holds a learning rate of 0, so it will learn nothing. Give the "
                    "schedule a `floor`, such as 0.05.",
                    stage,
                )
            if self._state.epoch_is_unclosed:
                self._close_epoch(validate=True)
            while not self._is_finished():
                self._train(None)
                self._close_epoch(validate=True)
            if self._cursor.epoch < self._epochs:
                best = self._state.best
                self._log.say(
                    "Stopping early: no better %s in %d validations.", best.monitor, best.stale
                )
            self._update_report(final=True)
        return dict(self._state.figures)

    def _train(self, other: Iterable[Any] | None) -> None:
        """One epoch, of the trainer's own data or of `other`."""
        with self._train_step.training(self._cursor.stage_at(self._cursor.step).freeze):
            self._take_steps(other)

    def _take_steps(self, other: Iterable[Any] | None) -> None:
        cursor, group, own = self._cursor, self._group, other is None
        step, epoch, stage = cursor.step, cursor.epoch, cursor.stage_at(cursor.step)
        before = cursor.stage_at(step - 1) if step else None
        if stage.name and stage is not before:
            self._log.stage_begins(stage, before, step)
        saves = own and cursor.resumes_anywhere
        losses, batches = LossQueue(group.device), cursor.batches(other)
        queued = time.perf_counter()
        try:
            while True:
                asked = time.perf_counter()
                fetched = self._fetcher.next(batches, saves and self._checkpointer.is_overdue)
                waited = time.perf_counter() - asked
                if not fetched.every:
                    break
                if own and cursor.seed is not None:
                    seed_step(key_of("step", cursor.seed, step, group.rank), group.device)
                lr = self._schedule.move_to(step, self._epochs)
                batch = self._transfer(fetched.batch)
                outcome = self._train_step.step(batch, stage.batch_size if own else None)
                previous, queued = queued, time.perf_counter()
                facts = StepFacts(step, epoch, stage.name, lr, waited, queued - previous)
                losses.add(facts, outcome)
                step, every = cursor.step, self._keys.checkpoint_every
                due = step % every == 0 if every else fetched.save
                save = saves and due and not cursor.between_epochs
                self._read(losses.due(everything=save), own)
                if save:
                    self._checkpointer.save_checkpoint(self._state)
                    self._update_report(final=False)
        except Halt:
            cursor.return_to(step)
            self._read(losses.due(everything=True), own)
            raise
        if fetched.some:
            raise FeedlineError(
                f"At step {step:,} some ranks' data has ended and others' has not. Give every "
                "rank as many batches, as fl.Loader does."
            )
        self._read(losses.due(everything=True), own)

    def _read(self, losses: Iterable[StepLoss], own: bool) -> None:
        for loss in losses:
            if not math.isfinite(loss.total):
                raise self._diverged(loss, self._loader if own else None)
            self._log.step_done(loss)

    def _close_epoch(self, validate: bool) -> dict[str, float]:
        """Validate if that is due, save, and give the epoch's training figures."""
        state, cursor = self._state, self._cursor
        trained = self._log.epoch_done()
        stage = cursor.stage_at(max(cursor.step - 1, 0))
        every = self._val_every or stage.val_every or self._keys.val_every
        last = cursor.epoch == self._epochs
        if self._val is None:
            state.figures = trained
        elif validate and (cursor.epoch % every == 0 or last):
            self._validate(self._val)
            if not stage.hold_lr:
                self._schedule.note_validation(state.figures)
        state.closed = cursor.step
        self._schedule.move_to(cursor.step, self._epochs)
        self._checkpointer.save_checkpoint(state)
        self._checkpointer.save_models(state)
        if self._group.most(self._stop.signal)[0] and not last:
            raise Halt(None, stuck=False)
        self._update_report(final=False)
        return trained

    def _validate(self, data: Iterable[Any]) -> None:
        state, step = self._state, self._cursor.step
        if state.best.step is None:  # a mistake that the first validation shows must cost nothing
            self._checkpointer.save_checkpoint(state)
        summary = self._evaluate(data, self._fetcher)
        usual = self._task.monitor if self._task.monitor in summary.figures else "loss"
        state.best.note(summary.figures, self._keys.monitor or usual, step)
        state.figures = summary.figures
        self._log.validated(summary, state.best.step == step)

    def _evaluate(self, data: Iterable[Any], fetcher: Fetcher) -> Summary:
        return evaluate(self._train_step.result, self._task, data, self._group, self._keys, fetcher)

    def _is_finished(self) -> bool:
        """Whether no step is left to train, because all are done or by `early_stop`."""
        best, patience = self._state.best, self._keys.early_stop
        if patience and best.stale >= patience and self._keys.monitor in (None, best.monitor):
            return self._cursor.between_epochs
        return self._epochs is not None and self._cursor.epoch >= self._epochs

    def _update_report(self, final: bool) -> None:
        if self._checkpointer.path:  # its pictures are made from the data, which may hang
            self._fetcher.attend(lambda: self._checkpointer.update_report(final))

    @contextlib.contextmanager
    def _running(self, bar: bool) -> Iterator[None]:
        """Stop signals are caught only if there is a folder to save to."""
        with (
            self._stop.listening() if self._checkpointer.path else contextlib.nullcontext(),
            self._group.in_step(),
            self._checkpointer.locked(),
            self._log.progress.showing(
                self._cursor.steps(self._epochs), self._epochs, bar and self._group.rank == 0
            ),
            self._fetcher.running(),
        ):
            self._checkpointer.begin(self._state)
            try:
                yield
            except Halt as halt:
                self._save_and_leave(halt)

    def _save_and_leave(self, halt: Halt) -> NoReturn:
        cursor, checkpointer = self._cursor, self._checkpointer
        can_save = cursor.resumes_anywhere or self._state.epoch_is_unclosed
        signal, lost = self._group.most(self._stop.signal, not can_save)
        if cursor.step and not lost:
            if not checkpointer.has_saved(self._state):
                checkpointer.save_checkpoint(self._state)
            checkpointer.save_models(self._state)
        if checkpointer.path:
            self._log.say(
                "Stopped at step %s. Run the same command%s to go on%s.",
                f"{cursor.step:,}",
                " without --overwrite" if self._overwrote else "",
                " from the start of this epoch" if lost and not cursor.between_epochs else "",
            )
        with contextlib.suppress(Halt):
            self._fetcher.attend(lambda: checkpointer.close_report(reads_data=not halt.stuck))
        if halt.error:
            raise halt
        raise SystemExit(128 + signal)

    def _diverged(self, loss: StepLoss, data: Iterable[Any] | None) -> FeedlineError:
        step = loss.facts.step
        message = f"The loss is {loss.total} at step {step:,}; nothing was saved after it."
        if isinstance(data, Loader):
            ids = [id_ for share in self._group.gather(data.ids(step)) for id_ in share]
            message += f" That step's ids are {listing(ids, 1024)}."
        return FeedlineError(f"{message} Look at that batch, or try a lower `lr` or `clip_grad`.")
