"""The flags that shape a cross-entropy."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

import torch
from torch import Tensor

from feedline.errors import FeedlineError, suggest
from feedline.training.task import Task
from feedline.transforms.settings import NonNegative, Probability

FLAGS: Mapping[str, Any] = {
    "label_smoothing": Probability,
    "class_weights": list[NonNegative] | dict[Any, NonNegative] | Literal["balanced"] | None,
}


def class_weights(task: Task, given: Any, device: torch.device) -> Tensor | None:
    if given is None:
        return None
    if given == "balanced":
        if not task.class_counts:
            raise FeedlineError("class_weights: balanced needs sources whose labels are known.")
        given = [1 / max(count, 1) for count in task.class_counts]
    elif isinstance(given, Mapping):
        given = {str(name): weight for name, weight in given.items()}
        for name in given.keys() - set(task.classes):
            choices = suggest(name, task.classes, "classes")
            raise FeedlineError(f'class_weights names "{name}"; {choices}')
        given = [given.get(name, 1) for name in task.classes]
    elif len(given) != len(task.classes):
        raise FeedlineError(
            f"class_weights has {len(given)} numbers for {len(task.classes)} classes."
        )
    return _on_device(tuple(given), device)


@lru_cache(maxsize=8)
def _on_device(values: tuple[float, ...], device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=device)
