"""Everything that changes as a trainer trains, which is what a checkpoint holds."""

from dataclasses import asdict, dataclass, field
from typing import Any

import torch

from feedline.train.best import Best
from feedline.train.course import Course
from feedline.train.group import Group
from feedline.train.journal import Journal
from feedline.train.learner import Learner
from feedline.train.schedules import Schedule
from feedline.train.snapshot import restore_snapshot, take_snapshot


@dataclass
class State:
    course: Course
    schedule: Schedule
    learner: Learner
    journal: Journal
    best: Best = field(default_factory=Best)
    closed: int = 0  #: the step at which an epoch's end was last dealt with
    figures: dict[str, float] = field(default_factory=dict)  #: what `fit` would return now

    @property
    def epoch_is_unclosed(self) -> bool:
        """Whether the run was stopped after an epoch's last step, before validating and saving."""
        trained = self.journal.last is not None
        return trained and self.course.between_epochs and self.closed != self.course.step

    def checkpoint(self, group: Group) -> dict[str, Any]:
        """Tensors and plain values only. All ranks must call this together."""
        return {
            "step": self.course.step,
            "course": self.course.state(),
            "bad_records": self.course.bad_records(group),
            "plateau": self.schedule.plateau,
            "learner": take_snapshot(self.learner, group),
            "journal": self.journal.state(),
            "best": asdict(self.best),
            "closed": self.closed,
            "figures": self.figures,
            # Only data that feedline does not order depends on this.
            "generators": group.gather(torch.get_rng_state()) if self.course.seed is None else [],
        }

    def restore(self, checkpoint: dict[str, Any], group: Group) -> None:
        self.course.restore(checkpoint["course"], checkpoint.get("bad_records"))
        self.schedule.plateau = checkpoint["plateau"]
        restore_snapshot(self.learner, checkpoint["learner"], group)
        self.journal.restore(checkpoint["journal"])
        self.best = Best(**checkpoint["best"])
        self.closed, self.figures = checkpoint["closed"], checkpoint["figures"]
        if len(checkpoint["generators"]) == group.size:
            torch.set_rng_state(checkpoint["generators"][group.rank])
