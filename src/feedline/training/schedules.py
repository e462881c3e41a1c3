"""The learning rate, as a function of how far training has come."""

from collections.abc import Mapping
from math import cos, inf, pi
from typing import Any

from torch.optim import Optimizer

from feedline.errors import FeedlineError, suggest
from feedline.plan.training import ScheduleKeys
from feedline.training.cursor import Position, TrainingCursor
from feedline.training.optimizers import SCALE

#: Each schedule's own keys. All take a warm-up and a floor.
SCHEDULES = {
    "constant": (),
    "step": ("every", "factor"),
    "plateau": ("patience", "factor"),
    "cosine": (),
}


class Schedule:
    """Scales the rate of each of the optimizer's groups. Only `plateau` has any state."""

    def __init__(
        self, keys: ScheduleKeys | None, optimizer: Optimizer, cursor: TrainingCursor
    ) -> None:
        self._keys = keys = keys or ScheduleKeys()
        self.name = name = keys.name or "constant"
        if name not in SCHEDULES:
            choices = suggest(name, SCHEDULES, "schedules")
            raise FeedlineError(f'schedule: there is no "{name}"; {choices}')
        for key in {"every", "factor", "patience"} - set(SCHEDULES[name]):
            if getattr(keys, key) is not None:
                raise FeedlineError(f"schedule: `{key}` does not apply to {name}; remove it.")
        self.plateau: dict[str, Any] = {"drops": 0, "best": inf, "waited": 0}
        self._optimizer, self._cursor = optimizer, cursor
        self._rates = [float(group["lr"]) for group in optimizer.param_groups]
        self._scale = 1.0

    def move_to(self, step: int, epochs: int | None) -> float:
        """Set the rates for `step` of a training of `epochs`, and give the optimizer's own.

        That is the first group's, without its `lr_scale` and `layer_decay`.
        """
        scale, first = self._scale_at(step, epochs), self._optimizer.param_groups[0]
        if staged := self._cursor.stage_at(step).lr:
            if not self._rates[0]:
                raise FeedlineError(
                    "A stage's `lr` replaces the rate of the optimizer's first group, and the "
                    "others follow in proportion, so that rate must not be 0."
                )
            scale *= staged / (self._rates[0] / first.get(SCALE, 1))
        if scale != self._scale:  # otherwise a rate that the user has set stays
            self._scale = scale
            for group, rate in zip(self._optimizer.param_groups, self._rates, strict=False):
                group["lr"] = rate * scale
        return float(first["lr"]) / first.get(SCALE, 1)

    def held_at_zero(self, epochs: int | None) -> list[str]:
        """The stages with `hold_lr` that find nothing left of the rate."""
        held = self._cursor.held_stages().items()
        return [name for name, step in held if self._scale_at(step, epochs) < 1e-12]

    def note_validation(self, figures: Mapping[str, float]) -> None:
        """The rule of `plateau` is that of torch's `ReduceLROnPlateau`."""
        if self.name != "plateau":
            return
        if "loss" not in figures:
            raise FeedlineError("schedule: plateau needs a validation loss, which the task lacks.")
        state = self.plateau
        if figures["loss"] < state["best"] * (1 - 1e-4):
            state.update(best=figures["loss"], waited=0)
        else:
            state["waited"] += 1
        if state["waited"] > (5 if self._keys.patience is None else self._keys.patience):
            state.update(drops=state["drops"] + 1, waited=0)

    def _scale_at(self, step: int, epochs: int | None) -> float:
        cursor, steps = self._cursor, self._keys.warmup_steps
        now = cursor.position(step)
        warmup = cursor.position(steps).epochs if steps else self._keys.warmup_epochs or 0
        decay = self._decay(now.epochs, warmup, cursor.scheduled_epochs(epochs))
        return decay * min(1, self._warmed(now)) ** (self._keys.warmup_power or 1)

    def _warmed(self, now: Position) -> float:
        """The share of the warm-up that is over once this step is."""
        if self._keys.warmup_steps:
            return (now.steps + 1) / self._keys.warmup_steps
        if not self._keys.warmup_epochs:
            return 1
        if not now.epochs_per_step:
            raise FeedlineError(
                "schedule: this data has no len(), so give `warmup_steps`, not `warmup_epochs`."
            )
        return (now.epochs + now.epochs_per_step) / self._keys.warmup_epochs

    def _decay(self, epoch: float, warmup: float, epochs: float | None) -> float:
        floor, factor = self._keys.floor or 0.0, self._keys.factor or 0.1
        if self.name == "step":
            return max(floor, factor ** int(epoch / (self._keys.every or 10) + 1e-9))
        if self.name == "plateau":
            return max(floor, factor ** self.plateau["drops"])
        if self.name == "cosine":
            if epochs is None:
                raise FeedlineError(
                    "A cosine schedule must know how long training is: call fit(epochs=...), or "
                    "give the trainer `epochs`."
                )
            if epoch > warmup:
                done = min(1, (epoch - warmup) / (epochs - warmup)) if epochs > warmup else 1
                return floor + (1 - floor) * (1 + cos(pi * done)) / 2
        return 1.0
