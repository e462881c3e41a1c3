"""What every task's batch has."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import torch

from feedline.errors import FeedlineError, listing


@dataclass(kw_only=True, eq=False)
class Batch:
    """This rank's samples of one step. Every tensor and list in it has one entry per sample."""

    images: torch.Tensor  #: uint8 [B, …, 3, H, W], RGB
    ids: list[str]
    step: int
    epoch: int
    stage: str
    flags: dict[str, Any]
    #: uint8 [B, count, 3, H, W] for each group of the stage's `crops`.
    crops: dict[str, torch.Tensor] = field(default_factory=dict)

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        return map_tensors(self, lambda tensor: tensor.to(device, non_blocking=non_blocking))


def _take(value: Any, samples: slice) -> Any:
    if isinstance(value, dict):
        return {name: _take(each, samples) for name, each in value.items()}
    return value[samples] if isinstance(value, torch.Tensor | list) else value


def map_tensors(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """`value` with each tensor changed, in copies of the containers and objects that hold one."""
    return _mapped(value, change, ())


def _mapped(value: Any, change: Callable[[torch.Tensor], Any], within: tuple[int, ...]) -> Any:
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, str | bytes | int | float) or callable(value) or id(value) in within:
        return value
    within = (*within, id(value))
    changed = {
        key: new
        for key, member in _members(value)
        if (new := _mapped(member, change, within)) is not member
    }
    if not changed:
        return value
    if isinstance(value, tuple):
        items = [changed.get(number, item) for number, item in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    result = copy.copy(value)
    for key, new in changed.items():
        if isinstance(result, dict | list):
            result[key] = new
        else:
            object.__setattr__(result, key, new)  # frozen dataclasses too
    return result


def _members(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, list | tuple):
        return enumerate(value)
    if isinstance(value, dict):
        return value.items()
    slots = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    names = (*getattr(value, "__dict__", ()), *slots)
    return [(n, getattr(value, n)) for n in names if not n.startswith("__") and hasattr(value, n)]


def sample_count(batch: Any) -> int:
    """The samples in a plan's batch, or else the length of the first tensor in `batch`."""
    if isinstance(batch, Batch):
        return len(batch.ids)
    lengths = _lengths(batch)
    return lengths[0] if lengths else len(batch[0])


def take(batch: Any, samples: slice) -> Any:
    """Some of the samples of any batch."""
    if isinstance(batch, Batch):
        part = copy.copy(batch)  # of what it stores, since reading a field may unpack it
        for name, value in _members(batch):
            if name != "flags":
                setattr(part, name, _take(value, samples))
        return part
    if not samples.start and samples.stop >= sample_count(batch):
        return batch
    if len(lengths := dict.fromkeys(_lengths(batch))) > 1:
        raise FeedlineError(
            f"`micro_batch` needs one row per sample in every tensor of a batch, but they have "
            f"{listing(lengths)} rows. Pad and stack them in `collate_fn`, or leave it unset."
        )
    return map_tensors(batch, lambda tensor: tensor[samples] if tensor.ndim else tensor)


def _lengths(batch: Any) -> list[int]:
    lengths: list[int] = []

    def note(tensor: torch.Tensor) -> torch.Tensor:
        lengths.extend(tensor.shape[:1])
        return tensor

    map_tensors(batch, note)
    return lengths
