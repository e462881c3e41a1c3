"""Saving a trainer to its run's folder, and resuming it from there."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import torch

from feedline.errors import FeedlineError
from feedline.loader.plan_feed import PlanFeed
from feedline.models.build import origin_of
from feedline.models.file import Card
from feedline.plan.plan import resolved, resolved_yaml
from feedline.report.page import Report
from feedline.tasks.task import normalisation
from feedline.train.group import Group
from feedline.train.run_folder import RunFolder
from feedline.train.snapshot import is_finite
from feedline.train.state import State

T = TypeVar("T")


class Keeper:
    """All ranks call each method together, and rank 0 does the reading and writing.

    Without `out`, the methods do nothing.
    """

    def __init__(
        self, out: str | os.PathLike[str] | None, group: Group, feed: PlanFeed | None
    ) -> None:
        self.path = None if out is None else Path(out).expanduser()
        self.folder = RunFolder(self.path) if self.path and group.rank == 0 else None
        self._report = Report(self.folder.path, feed) if self.folder else None
        self._group, self._feed = group, feed

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The other methods are called within this."""
        self._on_first(RunFolder.open)
        try:
            yield
        finally:
            if self.folder:
                self.folder.close()

    def resume(self, state: State) -> None:
        """Go to the latest checkpoint, if there is one. A refusal leaves the folder as it was."""
        checkpoint = self._on_first(RunFolder.latest_checkpoint)
        if checkpoint:
            try:
                self._require_same_model(checkpoint["identity"], state)
                state.restore(checkpoint, self._group)
            except FeedlineError as error:
                raise FeedlineError(
                    f"The run in {self.path} cannot be resumed. {error} Undo that, or train into "
                    "another folder."
                ) from None
            state.journal.say("Resuming %s at step %s.", self.path, f"{checkpoint['step']:,}")
        self._on_first(RunFolder.rewind, checkpoint)
        if self._feed:
            self._on_first(RunFolder.save_plan, resolved_yaml(self._feed.plan), state.course.step)
        if checkpoint:  # a kill may have come between the checkpoint and these
            self.save_models(state)

    def save_checkpoint(self, state: State) -> None:
        if not self.path:
            return
        if not is_finite(state.learner.model):
            raise FeedlineError(
                f"The weights are not finite after step {state.course.step - 1:,}, so they were "
                "not saved. Try a lower `lr`, or `clip_grad`."
            )
        checkpoint = {"identity": self._identity(state), **state.checkpoint(self._group)}
        self._on_first(RunFolder.save_checkpoint, checkpoint)

    def save_models(self, state: State) -> None:
        """The last model, and the best if it is this one. Without validation, the last is best."""
        if not self.path:
            return
        is_best = state.best.step in (None, state.course.step)
        with self._group.same_statistics(state.learner.result) as model:
            self._on_first(RunFolder.save_models, model.state_dict(), self._card(state), is_best)

    def update_report(self, final: bool, at_once: bool = False) -> None:
        if self._report and at_once:
            self._report.make_due()
        self._on_first(lambda _: self._report.update(final) if self._report else None)

    def _on_first(self, work: Callable[..., T], *arguments: Any) -> T | None:
        return self._group.on_first(lambda: work(self.folder, *arguments)) if self.path else None

    def _identity(self, state: State) -> dict[str, Any]:
        """What the shapes of the weights may not reveal. None where it is not known."""
        name, args = origin_of(state.learner.model) or (None, None)
        task = self._feed and self._feed.plan.task
        return json.loads(json.dumps({"task": task, "model": name, "args": args}, default=repr))

    def _require_same_model(self, saved: dict[str, Any], state: State) -> None:
        for key, now in self._identity(state).items():
            if None not in (saved[key], now) and saved[key] != now:
                what = "model's `args`" if key == "args" else key
                raise FeedlineError(f"The {what} changed from {saved[key]} to {now}.")

    def _card(self, state: State) -> Card:
        feed, model = self._feed, state.learner.model
        name, args = origin_of(model) or (None, {})
        validation = resolved(feed.plan).validation if feed else None
        mean, std = (torch.as_tensor(v).flatten().tolist() for v in normalisation(model))
        return Card(
            task=feed.plan.task if feed else None,
            model=name,
            args=args,
            classes=feed.classes if feed else [],
            size=list(validation.largest_size) if validation else None,
            transforms=validation.keys.transforms or [] if validation else [],
            mean=mean,
            std=std,
            step=state.course.step,
        )
