"""Cross-entropy, and its focal form (Lin et al., 2017), as a sum and a count."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor
from torch.nn import functional

from feedline.plan.values import Keys
from feedline.tasks.common.class_weights import class_weights
from feedline.tasks.common.criterion import divisor
from feedline.training.task import Task
from feedline.transforms.settings import NonNegative


class CrossEntropy(Keys):
    """The keys under a plan's `loss`."""

    focal_keys: ClassVar[set[str]] = {"gamma"}

    name: Literal["cross_entropy", "focal"] | None = None
    gamma: NonNegative = 2  #: each term is weighted by (1 − p)^gamma

    @model_validator(mode="after")
    def _all_keys_apply(self) -> Self:
        if self.name != "focal" and (idle := self.model_fields_set & self.focal_keys):
            raise ValueError(f"`{min(idle)}` goes with `name: focal`")
        return self

    def focus(self, log_chances: Tensor) -> Tensor:
        """The clamp keeps the gradient finite where a chance is 1 and `gamma` is below 1."""
        return (-log_chances.expm1()).clamp(min=1e-12) ** self.gamma

    def of(
        self,
        task: Task,
        logits: Tensor,
        targets: Tensor,
        flags: Mapping[str, Any],
        ignored: int = -100,
    ) -> tuple[Tensor, Tensor | float]:
        """`logits` are [B, classes, ...]. `targets` are class numbers, or shares of that shape."""
        weights = class_weights(task, flags.get("class_weights"), logits.device)
        smoothing, logits = flags.get("label_smoothing", 0.0), logits.float()
        if self.name == "focal":
            total = self._focal(logits, targets, weights, smoothing, ignored)
        else:
            total = functional.cross_entropy(
                logits,
                targets,
                weights,
                ignore_index=ignored,
                reduction="sum",
                label_smoothing=smoothing,
            )
        if not targets.is_floating_point():
            return total, divisor(targets, weights, ignored)
        return total, len(targets) if weights is None else (targets * weights).sum()

    def _focal(
        self,
        logits: Tensor,
        targets: Tensor,
        weights: Tensor | None,
        smoothing: float,
        ignored: int,
    ) -> Tensor:
        log_chances = logits.log_softmax(1).movedim(1, -1)
        terms = -self.focus(log_chances) * log_chances * (1 if weights is None else weights)
        if targets.is_floating_point():
            own, counted = (terms * targets).sum(-1), torch.ones_like(targets[:, 0])
        else:
            counted = targets != ignored
            own = terms.gather(-1, (targets * counted)[..., None])[..., 0]
        return (torch.lerp(own, terms.mean(-1), smoothing) * counted).sum()
