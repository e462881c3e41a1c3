"""Everything that changes as a trainer trains, which is what a checkpoint holds."""

from dataclasses import asdict, dataclass, field
from typing import Any

import torch

from feedline.training.checkpoints.best import Best
from feedline.training.checkpoints.snapshot import restore_snapshot, take_snapshot
from feedline.training.cursor import TrainingCursor
from feedline.training.logs.training_log import TrainingLog
from feedline.training.ranks.group import Group
from feedline.training.schedules import Schedule
from feedline.training.step import TrainStep


@dataclass
class State:
    cursor: TrainingCursor
    schedule: Schedule
    train_step: TrainStep
    log: TrainingLog
    best: Best = field(default_factory=Best)
    closed: int = 0  #: the step at which an epoch's end was last dealt with
    figures: dict[str, float] = field(default_factory=dict)  #: what `fit` would return now

    @property
    def epoch_is_unclosed(self) -> bool:
        """Whether the run was stopped after an epoch's last step, before validating and saving."""
        trained = self.log.last is not None
        return trained and self.cursor.between_epochs and self.closed != self.cursor.step

    def checkpoint(self, group: Group) -> dict[str, Any]:
        """Tensors and plain values only. All ranks must call this together."""
        return {
            "step": self.cursor.step,
            "course": self.cursor.state(),
            "bad_records": self.cursor.bad_records(group),
            "plateau": self.schedule.plateau,
            "learner": take_snapshot(self.train_step, group),
            "journal": self.log.state(),
            "best": asdict(self.best),
            "closed": self.closed,
            "figures": self.figures,
            # Only data that feedline does not order depends on this.
            "generators": group.gather(torch.get_rng_state()) if self.cursor.seed is None else [],
        }

    def restore(self, checkpoint: dict[str, Any], group: Group) -> None:
        self.cursor.restore(checkpoint["course"], checkpoint.get("bad_records"))
        self.schedule.plateau = checkpoint["plateau"]
        restore_snapshot(self.train_step, checkpoint["learner"], group)
        self.log.restore(checkpoint["journal"])
        self.best = Best(**checkpoint["best"])
        self.closed, self.figures = checkpoint["closed"], checkpoint["figures"]
        if len(checkpoint["generators"]) == group.size:
            torch.set_rng_state(checkpoint["generators"][group.rank])
