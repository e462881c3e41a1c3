"""The masks of a picture's objects, each held as just the rectangle that it touches."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray


class Cutout(NamedTuple):
    """An object's mask, cropped tightly."""

    left: int
    top: int
    pixels: NDArray[np.uint8]  #: [h, w], 1 inside and 0 outside

    @staticmethod
    def of(mask: NDArray[Any], left: int = 0, top: int = 0) -> "Cutout | None":
        """From [h, w] bools, or bytes of 0 and 1, with their corner there. None if all are 0."""
        pixels = mask.view(np.uint8)
        x, y, width, height = cv2.boundingRect(pixels)
        return Cutout(left + x, top + y, pixels[y : y + height, x : x + width]) if width else None

    @property
    def rect(self) -> tuple[int, int, int, int]:
        height, width = self.pixels.shape
        return self.left, self.top, self.left + width, self.top + height

    def runs(self, size: tuple[int, int]) -> NDArray[np.int64]:
        """Its run-length code on a picture of `size`, as COCO's."""
        left, top, right, bottom = self.rect
        columns = np.zeros((right - left, size[0]), np.bool)
        columns[:, top:bottom] = self.pixels.T
        edges = np.flatnonzero(np.diff(columns.ravel(), prepend=False, append=False))
        runs = np.diff(edges + left * size[0], prepend=0, append=size[0] * size[1])
        return runs if runs[-1] else runs[:-1]


class ObjectMasks(Protocol):
    """A mask for each object of a picture, which may still be an outline."""

    @property
    def size(self) -> tuple[int, int]:
        """Of the upright picture."""

    def cutout(self, row: int) -> Cutout | None:
        """None for an object that covers no pixel."""


class Cutouts(NamedTuple):
    """Masks that are pixels already."""

    cutouts: Sequence[Cutout | None]
    size: tuple[int, int]

    @staticmethod
    def of(masks: NDArray[np.bool]) -> "Cutouts":
        """From [n, H, W]."""
        return Cutouts([Cutout.of(mask) for mask in masks], masks.shape[1:])

    def cutout(self, row: int) -> Cutout | None:
        return self.cutouts[row]


def paste(cutouts: Iterable[Cutout | None], out: NDArray[np.bool]) -> NDArray[np.bool]:
    """Each into its own mask of `out`, which is [n, H, W] and all false."""
    for cutout, mask in zip(cutouts, out, strict=True):
        if cutout:
            left, top, right, bottom = cutout.rect
            mask[top:bottom, left:right] = cutout.pixels.view(np.bool)
    return out
