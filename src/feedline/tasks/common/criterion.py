"""A user's `loss=`, which gives a mean, as a sum and a count."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from feedline.errors import FeedlineError
from feedline.training.task import Criterion, Task


def sum_and_count(
    criterion: Criterion, output: Any, target: Any, samples: int
) -> tuple[Tensor, Tensor | float]:
    """The count is `samples`, except that torch's weights and `ignore_index` get their divisor."""
    if isinstance(criterion, nn.Module) and isinstance(output, Tensor):
        criterion.to(output.device)  # one that a plan names was made before a device was chosen
    if (
        isinstance(criterion, nn.CrossEntropyLoss | nn.NLLLoss)
        and criterion.reduction == "mean"
        and not target.is_floating_point()
    ):
        summing = copy.copy(criterion)
        summing.reduction = "sum"
        return summing(output, target), divisor(target, criterion.weight, criterion.ignore_index)
    loss = criterion(output, target)
    if not isinstance(loss, Tensor):
        raise FeedlineError(f"The loss must return a tensor, not {type(loss).__name__}.")
    return loss.mean().float() * samples, samples


def only_a_function(task: Task, loss: Criterion | Mapping[str, Any]) -> Criterion:
    """For a task that has no losses by name."""
    if not callable(loss):
        raise FeedlineError(
            f'{type(task).__name__} has no losses by name; give your own as "module:function".'
        )
    return loss


def divisor(labels: Tensor, weights: Tensor | None, ignored: int = -100) -> Tensor:
    """What torch divides a summed cross-entropy by."""
    counted = labels != ignored
    return counted.sum() if weights is None else (weights[labels * counted] * counted).sum()
