"""Saving a trainer to its run's folder, and resuming it from there."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import torch

from feedline.errors import FeedlineError, OtherRankError
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.models.build import implied_args, origin_of
from feedline.models.file import Card
from feedline.models.normalisation import normalisation
from feedline.plan.plan import resolved, resolved_yaml
from feedline.plan.training import TrainingKeys
from feedline.report.page import Report
from feedline.report.run_files import PLAN
from feedline.training.checkpoints.run_folder import LogEnd, RunFolder
from feedline.training.checkpoints.settings_record import (
    changes,
    settings_in,
    settings_of,
    spares_weights,
    validation_sizes,
)
from feedline.training.checkpoints.snapshot import is_finite
from feedline.training.checkpoints.state import State
from feedline.training.ranks.group import Group

T = TypeVar("T")

SAVE_EVERY = 540.0  #: seconds, without `checkpoint_every`; with the steps in hand, ten minutes


class Checkpointer:
    """All ranks call each method together, and rank 0 does the reading and writing.

    Without `out`, the methods do nothing.
    """

    def __init__(
        self,
        out: str | os.PathLike[str] | None,
        group: Group,
        builder: PlanBatchBuilder | None,
        keys: TrainingKeys,
    ) -> None:
        self.path = None if out is None else Path(out).expanduser()
        self.folder = RunFolder(self.path) if self.path and group.rank == 0 else None
        self._report = Report(self.folder.path, builder) if self.folder else None
        self._group, self._builder = group, builder
        self._settings = settings_of(builder.plan if builder else None, keys) if self.path else {}
        if self.path and builder:
            self._settings |= group.on_first(lambda: validation_sizes(builder.data.val))
        self._changes: dict[str, str] = {}  # since the checkpoint that was resumed
        self._resumed: LogEnd | None = None
        self._has_begun = False
        self._saved: tuple[int, int] | None = None
        self._saved_at = time.monotonic()

    @contextlib.contextmanager
    def locked(self, overwrite: bool = False) -> Iterator[None]:
        """The other methods are called within this."""
        self._on_first(RunFolder.open, overwrite)
        try:
            yield
        finally:
            if self.folder:
                self.folder.close()

    @property
    def is_overdue(self) -> bool:
        """Whether it is time for a checkpoint, by this rank's clock."""
        return bool(self.path) and time.monotonic() - self._saved_at > SAVE_EVERY

    def resume(self, state: State, validation: str | None) -> None:
        """Go to the latest checkpoint, if there is one. This changes nothing in the folder."""
        if checkpoint := self._on_first(RunFolder.latest_checkpoint):
            try:
                self._require_same_model(checkpoint["identity"], state)
                state.restore(checkpoint, self._group)
            except FeedlineError as error:
                raise self._refusal(f"cannot be resumed. {error} Undo that, or") from None
            self._resumed = LogEnd(checkpoint["step"], checkpoint["metrics_bytes"])
            before = checkpoint.get("settings") or self._on_first(
                lambda folder: settings_in(folder.path / PLAN)
            )
            self._changes = changes(before, self._settings) if before else {}
        if self.path and state.best.measure_on(validation):
            self._changes["val"] = "the validation data is other data"

    def require_unchanged(self, state: State) -> None:
        """For a run with no step left, whose figures would pass for those of the new settings."""
        waits = state.epoch_is_unclosed  # for its last validation, which will give new figures
        if found := [
            text for key, text in self._changes.items() if not (waits and spares_weights(key))
        ]:
            raise self._refusal(
                f"is finished, so nothing would be trained, but {'; '.join(found[:8])}. To train "
                "with that,"
            )

    def begin(self, state: State) -> None:
        """Bring the folder into line with where training stands, once."""
        if self._has_begun:
            return
        if self._resumed:
            state.log.say("Resuming %s at step %s.", self.path, f"{self._resumed.step:,}")
        if "val" in self._changes:
            state.log.warn(
                "The validation data has changed, so the model that is validated next becomes "
                "the best."
            )
        self._on_first(RunFolder.rewind, self._resumed or LogEnd(0, 0))
        if self._builder:
            self._on_first(
                RunFolder.save_plan, resolved_yaml(self._builder.plan), state.cursor.step
            )
        if self._resumed:  # a kill may have come between the checkpoint and these
            self.save_models(state)
        self._has_begun = True

    def save_checkpoint(self, state: State) -> None:
        if not self.path:
            return
        if not is_finite(state.train_step.model):
            raise FeedlineError(
                f"The weights are not finite after step {state.cursor.step - 1:,}, so they were "
                "not saved. Try a lower `lr`, or `clip_grad`."
            )
        about = {"identity": self._identity(state), "settings": self._settings}
        self._on_first(RunFolder.save_checkpoint, about | state.checkpoint(self._group))
        self._changes, self._saved_at = {}, time.monotonic()
        self._saved = (state.cursor.step, state.closed)

    def has_saved(self, state: State) -> bool:
        return self._saved == (state.cursor.step, state.closed)

    def save_models(self, state: State) -> None:
        """The last model, and the best if it is this one. Without validation, the last is best."""
        if not self.path:
            return
        is_best = state.best.step in (None, state.cursor.step)
        with self._group.same_statistics(state.train_step.result) as model:
            self._on_first(RunFolder.save_models, model.state_dict(), self._card(state), is_best)

    def update_report(self, final: bool) -> None:
        """The ranks need not call this together, nor `close_report`."""
        if self._report:
            self._report.update(final)

    def close_report(self, reads_data: bool) -> None:
        """For a run that stops before its end."""
        if self._report:
            self._report.make_due(reads_data)
            self._report.update(final=False)

    def _refusal(self, reason: str) -> FeedlineError:
        kind = FeedlineError if self._group.rank == 0 else OtherRankError
        return kind(
            f"The run in {self.path} {reason} choose another folder, or add --overwrite to delete "
            "this run and start afresh."
        )

    def _on_first(self, work: Callable[..., T], *arguments: Any) -> T | None:
        return self._group.on_first(lambda: work(self.folder, *arguments)) if self.path else None

    def _identity(self, state: State) -> dict[str, Any]:
        """What the shapes of the weights may not reveal. None where it is not known."""
        name, args = origin_of(state.train_step.model) or (None, None)
        task = self._builder and self._builder.plan.task
        return json.loads(json.dumps({"task": task, "model": name, "args": args}, default=repr))

    def _require_same_model(self, saved: dict[str, Any], state: State) -> None:
        for key, now in self._identity(state).items():
            if None not in (saved[key], now) and saved[key] != now:
                what = "model's `args`" if key == "args" else key
                raise FeedlineError(f"The {what} changed from {saved[key]} to {now}.")

    def _card(self, state: State) -> Card:
        builder, model = self._builder, state.train_step.model
        name, args = origin_of(model) or (None, {})
        validation = resolved(builder.plan).validation if builder else None
        mean, std = (torch.as_tensor(v).flatten().tolist() for v in normalisation(model))
        ranges = [source.range for source in builder.plan.train] if builder else []
        return Card(
            task=builder.plan.task if builder else None,
            model=name,
            args=args | implied_args(model),
            classes=builder.classes if builder else [],
            size=list(validation.largest_size) if validation else None,
            transforms=validation.keys.transforms or [] if validation else [],
            mean=mean,
            std=std,
            step=state.cursor.step,
            ranges=ranges if any(ranges) else [],
        )
