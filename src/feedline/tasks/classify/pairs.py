"""The task of a trainer whose data comes from no plan."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from feedline.errors import FeedlineError
from feedline.loader.recipes.batch import sample_count
from feedline.tasks.classify.task import Classify
from feedline.tasks.common.criterion import sum_and_count
from feedline.training.task import Criterion, Sums


class Pairs(Classify):
    """Any `(input, target)` batches. Accuracy is reported if the targets are class numbers."""

    flags = None

    def __init__(self) -> None:
        self._criterion: Criterion = nn.CrossEntropyLoss()

    def loss(self, model: nn.Module, batch: Any) -> Sums:
        return self._loss(model(_pair(batch)[0]), batch)

    def _look(self, model: nn.Module, batch: Any) -> tuple[Sums, Any]:
        inputs, target = _pair(batch)
        output = model(inputs)
        classifies = (
            all(isinstance(each, Tensor) for each in (output, target))
            and (output.ndim, target.ndim) == (2, 1)
            and output.shape[1] > 1
            and not target.is_floating_point()
        )
        said = self._said(output, target, None) if classifies else None
        return self._loss(output, batch), said

    def _loss(self, output: Any, batch: Any) -> Sums:
        return {"loss": sum_and_count(self._criterion, output, batch[1], sample_count(batch))}


def _pair(batch: Any) -> Sequence[Any]:
    if not isinstance(batch, list | tuple) or len(batch) != 2:
        raise FeedlineError(
            f"The trainer needs batches of (input, target), but got a {type(batch).__name__}. "
            "For other batches, give it a `task` of your own."
        )
    return batch
