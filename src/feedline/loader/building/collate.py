"""torch's `default_collate`, stacking straight into the memory that the batch travels in."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from feedline.loader.building.builder import BatchBuffer
from feedline.loader.workers.slots import SMALL, is_ordinary


def collate_on(buffer: BatchBuffer, items: Sequence[Any]) -> Any:
    usual = default_collate_fn_map[torch.Tensor]

    def stack(tensors: list[torch.Tensor], *, collate_fn_map: Any) -> Any:
        first = tensors[0]
        if not (is_ordinary(first) and first.nbytes * len(tensors) >= SMALL) or any(
            not isinstance(each, torch.Tensor) or each.dtype != first.dtype for each in tensors
        ):
            return usual(tensors, collate_fn_map=collate_fn_map)
        memory = torch.from_numpy(buffer.allocate((len(tensors) * first.nbytes,), "uint8"))
        return torch.stack(tensors, out=memory.view(first.dtype).view(-1, *first.shape))

    return collate(items, collate_fn_map={**default_collate_fn_map, torch.Tensor: stack})
