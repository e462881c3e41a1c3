"""What every task's batch has."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch


@dataclass(kw_only=True, eq=False)
class Batch:
    """This rank's samples of one step. Every tensor and list in it has one entry per sample."""

    images: torch.Tensor  #: uint8 [B, …, 3, H, W], RGB
    ids: list[str]
    step: int
    epoch: int
    stage: str
    flags: dict[str, Any]

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        return map_tensors(self, lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def take(self, samples: slice) -> Self:
        """Some of the samples, as for a micro-batch."""
        names = (field.name for field in fields(self) if field.name != "flags")
        return replace(self, **{name: _take(getattr(self, name), samples) for name in names})


def _take(value: Any, samples: slice) -> Any:
    if isinstance(value, dict):
        return {name: _take(each, samples) for name, each in value.items()}
    return value[samples] if isinstance(value, torch.Tensor | list) else value


def map_tensors(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """A copy of `value` with each tensor changed, in containers and objects at any depth."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, str | bytes | int | float | type) or callable(value):
        return value
    if isinstance(value, list | tuple):
        items = [map_tensors(item, change) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, dict):
        members = value
    else:
        names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
        members = {name: getattr(value, name) for name in names if hasattr(value, name)}
    result = value
    for name, member in members.items():
        if (changed := map_tensors(member, change)) is not member:
            result = copy.copy(value) if result is value else result
            if isinstance(value, dict):
                result[name] = changed
            else:
                object.__setattr__(result, name, changed)  # frozen dataclasses too
    return result


def sample_count(batch: Any) -> int:
    """The samples in a plan's batch, or else the length of the first tensor in `batch`."""
    if isinstance(batch, Batch):
        return len(batch.ids)
    lengths: list[int] = []

    def note(tensor: torch.Tensor) -> torch.Tensor:
        lengths.extend(tensor.shape[:1])
        return tensor

    map_tensors(batch, note)
    return lengths[0] if lengths else len(batch[0])


def take(batch: Any, samples: slice) -> Any:
    """Some of the samples of any batch."""
    if isinstance(batch, Batch):
        return batch.take(samples)
    return map_tensors(batch, lambda tensor: tensor[samples] if tensor.ndim else tensor)
