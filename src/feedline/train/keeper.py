"""Saving a trainer to its run's folder, and resuming it from there."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from feedline.errors import FeedlineError
from feedline.loader.plan_feed import PlanFeed
from feedline.models.build import Built
from feedline.models.file import Card, save_model
from feedline.plan.plan import resolved, resolved_yaml
from feedline.report.page import Report
from feedline.report.run_files import BEST, LAST
from feedline.tasks.task import normalisation
from feedline.train.best import Best
from feedline.train.course import Course
from feedline.train.group import Group
from feedline.train.journal import Journal
from feedline.train.learner import Learner
from feedline.train.run_folder import RunFolder
from feedline.train.schedules import Schedule
from feedline.train.snapshot import is_finite, restore_snapshot, take_snapshot


class State:
    """The parts of a trainer that change as it trains."""

    def __init__(
        self, course: Course, learner: Learner, schedule: Schedule, journal: Journal, best: Best
    ) -> None:
        self.course, self.learner, self.schedule = course, learner, schedule
        self.journal, self.best = journal, best
        self.closed = 0  #: the step at which an epoch's end was last dealt with
        self.figures: dict[str, float] = {}  #: of the latest validation, or else the latest epoch


class Keeper:
    """All ranks call each method together, and rank 0 does the reading and writing."""

    def __init__(
        self,
        path: Path,
        folder: RunFolder | None,
        state: State,
        group: Group,
        feed: PlanFeed | None,
        built: Built | None,
    ) -> None:
        self._path, self._folder, self._state, self._group = path, folder, state, group
        self._feed, self._built = feed, built
        self._report = Report(path, feed)
        identity = {
            "task": feed and feed.plan.task,
            "model": built and built.name,
            "model's args": built and built.args,
        }
        self._identity = json.loads(json.dumps(identity, default=repr))

    def resume(self) -> None:
        """Go to the latest checkpoint, if there is one. A refusal leaves the folder as it was."""
        checkpoint = self._on_first(lambda folder: folder.latest_checkpoint())
        if checkpoint:
            try:
                self._restore(checkpoint)
            except FeedlineError as error:
                self.close()
                raise FeedlineError(
                    f"The run in {self._path} cannot be resumed. {error} Undo that, or train into "
                    "another folder."
                ) from None
            self._state.journal.say(
                "Resuming %s at step %s.", self._path, f"{checkpoint['step']:,}"
            )
        self._on_first(lambda folder: folder.rewind(checkpoint))
        if feed := self._feed:
            self._on_first(lambda folder: folder.save_plan(resolved_yaml(feed.plan)))
        if checkpoint:  # a kill may have come between the checkpoint and these
            self.save_models()

    def save_checkpoint(self) -> None:
        state = self._state
        if not is_finite(state.learner.model):
            raise FeedlineError(
                f"The weights are not finite after step {state.course.step - 1:,}, so they were "
                "not saved. Try a lower `lr`, or `clip_grad`."
            )
        checkpoint = {
            "step": state.course.step,
            "identity": self._identity,
            "course": state.course.state(),
            "learner": take_snapshot(state.learner, self._group),
            "plateau": state.schedule.plateau,
            "journal": state.journal.state(),
            "best": asdict(state.best),
            "closed": state.closed,
            "figures": state.figures,
            # Only data that feedline does not order depends on this.
            "generators": self._group.gather(torch.get_rng_state())
            if state.course.seed is None
            else [],
        }
        self._on_first(lambda folder: folder.save_checkpoint(checkpoint))

    def save_models(self) -> None:
        """The last model, and the best if it is this one. Without validation, the last is best."""
        state = self._state
        names = [LAST, BEST] if state.best.step in (None, state.course.step) else [LAST]
        with self._group.same_statistics(state.learner.result) as model:
            for name in names:
                self._on_first(
                    lambda folder, name=name: save_model(
                        folder.path / name, model.state_dict(), self._card()
                    )
                )

    def update_report(self, final: bool) -> None:
        self._on_first(lambda folder: self._report.update(final))

    def open(self) -> None:
        """Take the folder's lock."""
        self._on_first(lambda folder: None)

    def close(self) -> None:
        if self._folder:
            self._folder.close()

    def _on_first(self, work: Any) -> Any:
        def opened() -> Any:
            assert self._folder is not None
            self._folder.open()
            return work(self._folder)

        return self._group.on_first(opened)

    def _restore(self, checkpoint: dict[str, Any]) -> None:
        state = self._state
        for what, now in self._identity.items():
            if None not in (before := checkpoint["identity"][what], now) and before != now:
                raise FeedlineError(f"The {what} was {before} and is now {now}.")
        state.course.restore(checkpoint["course"])
        restore_snapshot(state.learner, checkpoint["learner"], self._group)
        state.schedule.plateau = checkpoint["plateau"]
        state.journal.restore(checkpoint["journal"])
        saved = Best(**checkpoint["best"])
        # Under another monitor the old best file stays until the next validation replaces it.
        same = state.best.monitor in ("", saved.monitor)
        state.best = saved if same else Best(state.best.monitor, step=saved.step)
        state.closed, state.figures = checkpoint["closed"], checkpoint["figures"]
        if len(checkpoint["generators"]) == self._group.size:
            torch.set_rng_state(checkpoint["generators"][self._group.rank])

    def _card(self) -> Card:
        feed, built = self._feed, self._built
        validation = feed and resolved(feed.plan).validation
        mean, std = (
            torch.as_tensor(v).flatten().tolist() for v in normalisation(self._state.learner.model)
        )
        return Card(
            task=feed and feed.plan.task,
            model=built.name if built else None,
            args=built.args if built else {},
            classes=feed.classes if feed else [],
            size=list(validation.largest_size) if validation else None,
            transforms=validation.keys.transforms or [] if validation else [],
            mean=mean,
            std=std,
            step=self._state.course.step,
        )
