"""The learning rate, as a function of how far training has come."""

from math import cos, inf, pi
from typing import Any, NamedTuple

from torch.optim import Optimizer

from feedline.errors import FeedlineError, suggest
from feedline.plan.training import ScheduleKeys

#: Each schedule's own keys. All take a warm-up and a floor.
SCHEDULES = {
    "constant": (),
    "step": ("every", "factor"),
    "plateau": ("patience", "factor"),
    "cosine": (),
}


class Position(NamedTuple):
    """How far the schedule has come, not counting stages that hold the rate."""

    steps: int
    epochs: float
    epochs_per_step: float


class Schedule:
    """Scales the rate of each of the optimizer's groups. Only `plateau` has any state."""

    def __init__(self, keys: ScheduleKeys, optimizer: Optimizer) -> None:
        self.name = name = keys.name or "constant"
        if name not in SCHEDULES:
            raise FeedlineError(
                f'there is no schedule "{name}"; {suggest(name, SCHEDULES, "schedules")}'
            )
        for key in {"every", "factor", "patience"} - set(SCHEDULES[name]):
            if getattr(keys, key) is not None:
                raise FeedlineError(f"`{key}` does not apply to the schedule {name}; remove it.")
        self.keys = keys
        self.plateau: dict[str, Any] = {"drops": 0, "best": inf, "waited": 0}
        self._optimizer = optimizer
        self._rates = [float(group["lr"]) for group in optimizer.param_groups]
        self._scale = 1.0

    def move_to(self, now: Position, warmup_epochs: float, epochs: float | None) -> None:
        """Set the rates for the step at `now`, in a schedule that spans `epochs`."""
        scale = self._decay(now.epochs, warmup_epochs, epochs)
        if self.keys.warmup_steps:
            scale *= min(1, (now.steps + 1) / self.keys.warmup_steps) ** (
                self.keys.warmup_power or 1
            )
        elif now.epochs < warmup_epochs:
            risen = (now.epochs + now.epochs_per_step) / warmup_epochs
            scale *= min(1, risen) ** (self.keys.warmup_power or 1)
        if scale != self._scale:  # otherwise a rate that the user has set stays
            self._scale = scale
            for group, rate in zip(self._optimizer.param_groups, self._rates, strict=False):
                group["lr"] = rate * scale

    def note_loss(self, loss: float) -> None:
        """Tell `plateau` of a validation loss. Its rule is that of torch's `ReduceLROnPlateau`."""
        state = self.plateau
        if loss < state["best"] * (1 - 1e-4):
            state.update(best=loss, waited=0)
        else:
            state["waited"] += 1
        if state["waited"] > (5 if self.keys.patience is None else self.keys.patience):
            state.update(drops=state["drops"] + 1, waited=0)

    def _decay(self, epoch: float, warmup: float, epochs: float | None) -> float:
        floor, factor = self.keys.floor or 0.0, self.keys.factor or 0.1
        if self.name == "step":
            return max(floor, factor ** int(epoch / (self.keys.every or 10) + 1e-9))
        if self.name == "plateau":
            return max(floor, factor ** self.plateau["drops"])
        if self.name == "cosine" and epoch > warmup:
            if epochs is None:
                raise FeedlineError(
                    "A cosine schedule must know how long training is: call fit(epochs=...), or "
                    "give the trainer `epochs`."
                )
            done = min(1, (epoch - warmup) / (epochs - warmup)) if epochs > warmup else 1
            return floor + (1 - floor) * (1 + cos(pi * done)) / 2
        return 1.0
