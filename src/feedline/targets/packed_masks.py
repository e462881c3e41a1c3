"""An image's masks in the form in which they travel from a worker, and to a device.

As bool [n, H, W], 300 masks of 640 × 640 take 123 MB, nearly all of it zeros. So they travel as a
bit for each pixel of their boxes, and are expanded where they are used.
"""

import contextlib
import mmap
from collections.abc import Iterable, Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from feedline.geometry.affine import Size
from feedline.media.object_masks import Cutout, paste

_LARGE = 1 << 20  # bytes


class PackedMasks(NamedTuple):
    size: Size
    rects: NDArray[np.int64]  #: [n, 4], xyxy, around each mask; NumPy, to stay on the host
    bits: torch.Tensor  #: uint8: the pixels of each rectangle by rows, from a new byte

    @staticmethod
    def of(cutouts: Iterable[Cutout], size: Size) -> "PackedMasks":
        rects, bits = [], [np.zeros(0, np.uint8)]
        for cutout in cutouts:
            rects.append(cutout.rect)
            bits.append(np.packbits(cutout.pixels))
        corners = np.array(rects, np.int64).reshape(-1, 4)
        return PackedMasks(size, corners, torch.from_numpy(np.concatenate(bits)))

    def expanded(self) -> torch.Tensor:
        """bool [n, H, W], on the device of `bits`."""
        if not self.bits.is_cpu:
            return self.expanded_by_torch()
        bits = self.bits.numpy()
        cutouts = (
            Cutout(x, y, np.unpackbits(bits[place], count=prod(shape)).reshape(shape))
            for x, y, shape, place in self._places()
        )
        return torch.from_numpy(paste(cutouts, _sparse_zeros((len(self.rects), *self.size))))

    def expanded_by_torch(self) -> torch.Tensor:
        """For any device. On the CPU, NumPy is several times quicker."""
        shifts = torch.arange(7, -1, -1, dtype=torch.uint8, device=self.bits.device)
        pixels = (self.bits[:, None] >> shifts).bitwise_and_(1).view(torch.bool)
        masks = pixels.new_zeros((len(self.rects), *self.size))
        for row, (x, y, (height, width), place) in enumerate(self._places()):
            own = pixels[place].flatten()[: height * width]
            masks[row, y : y + height, x : x + width] = own.view(height, width)
        return masks

    def _places(self) -> Iterator[tuple[int, int, Size, slice]]:
        """Each mask's corner, size and bytes."""
        end = 0
        for left, top, right, bottom in self.rects.tolist():
            height, width = bottom - top, right - left
            start, end = end, end + -(-height * width // 8)
            yield left, top, (height, width), slice(start, end)


def _sparse_zeros(shape: tuple[int, ...]) -> NDArray[Any]:
    """They take memory only in the pages that are written to. NumPy would ask for huge pages."""
    if prod(shape) < _LARGE:
        return np.zeros(shape, np.bool)
    memory = mmap.mmap(-1, prod(shape), access=mmap.ACCESS_COPY)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        with contextlib.suppress(OSError):  # the kernel has none
            memory.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, np.bool).reshape(shape)
