"""Many small tensors as one buffer, since each copy to a device has a fixed cost."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

SMALL = 1 << 16  # bytes
_ALIGNMENT = 16  # bytes, which suits every dtype


def is_small(tensor: Tensor) -> bool:
    """And plain enough to be made again from its bytes."""
    return (
        type(tensor) is Tensor
        and tensor.is_cpu
        and tensor.layout == torch.strided
        and not (tensor.requires_grad or tensor.is_quantized or tensor.is_nested)
        and tensor.is_contiguous()
        and tensor.nbytes <= SMALL
    )


class Bundle:
    """`buffer` holds the tensors' bytes, with those of one dtype together."""

    def __init__(self, tensors: Sequence[Tensor], pinned: bool) -> None:
        self._groups: dict[torch.dtype, list[Tensor]] = {}
        for tensor in tensors:
            self._groups.setdefault(tensor.dtype, []).append(tensor)
        sizes = [sum(each.nbytes for each in group) for group in self._groups.values()]
        starts = [0, *accumulate(size + -size % _ALIGNMENT for size in sizes)]
        self._spans = [slice(at, at + size) for at, size in zip(starts, sizes, strict=False)]
        self.buffer = torch.empty(starts[-1] or _ALIGNMENT, dtype=torch.uint8, pin_memory=pinned)
        for (dtype, group), span in zip(self._groups.items(), self._spans, strict=True):
            torch.cat([each.view(-1) for each in group], out=self.buffer[span].view(dtype))

    def unpack(self, buffer: Tensor) -> dict[int, Tensor]:
        """From a copy of `buffer`: for each tensor's `id`, its copy.

        These are not views, or changing one in place would spoil the others for autograd. Each
        dtype has a storage of its own, as `torch.save` requires.
        """
        copies = {}
        for (dtype, group), span in zip(self._groups.items(), self._spans, strict=True):
            values, at = buffer[span].view(dtype).clone(), 0
            storage = values.untyped_storage()
            for each in group:
                copies[id(each)] = values.new_empty(0).set_(storage, at, each.shape, each.stride())
                at += each.numel()
        return copies
