"""A user's `loss=`, which gives a mean, as a sum and a count."""

import copy
from typing import Any

from torch import Tensor, nn

from feedline.training.task import Criterion


def sum_and_count(
    criterion: Criterion, output: Any, target: Any, samples: int
) -> tuple[Tensor, Tensor | float]:
    """The count is `samples`, except that torch's weights and `ignore_index` get their divisor."""
    if (
        isinstance(criterion, nn.CrossEntropyLoss | nn.NLLLoss)
        and criterion.reduction == "mean"
        and not target.is_floating_point()
    ):
        summing = copy.copy(criterion)
        summing.reduction = "sum"
        return summing(output, target), divisor(target, criterion.weight, criterion.ignore_index)
    return criterion(output, target).mean().float() * samples, samples


def divisor(labels: Tensor, weights: Tensor | None, ignored: int = -100) -> Tensor:
    """What torch divides a summed cross-entropy by."""
    counted = labels != ignored
    return counted.sum() if weights is None else (weights[labels * counted] * counted).sum()
