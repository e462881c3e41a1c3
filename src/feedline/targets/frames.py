"""Several frames as one sample: which they are, and their layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.geometry.affine import Affine, Rect, Size
from feedline.geometry.tile import GREY, Tile
from feedline.geometry.warping import warp_flow, warp_frame, warp_nearest
from feedline.targets.target import Target


@dataclass
class FrameSelection(Target):
    record: Any  #: the video or scene
    choice: Any  #: what `clip` or `views` chose
    layers: tuple[str, ...]  #: the names of those that this sample has

    def blended(self, other: Self, weight: float) -> Self:
        return self

    def pasted(self, other: Self, rect: Rect, size: Size) -> Self:
        return self


class FrameLayer(NamedTuple):
    """An array for each frame, all of which go through one matrix."""

    warp: Callable[[NDArray[Any], Size, Affine, NDArray[Any]], None]
    dtype: DTypeLike
    pixel: tuple[int, ...] = ()  #: the shape of one
    fill: int = 0
    frames: Sequence[Any] | NDArray[Any] = ()
    #: Paints them, where what is read of the files depends on the tile. `frames` are then numbers.
    read: Callable[[Tile, NDArray[Any]], None] | None = None

    def form(self, size: Size) -> tuple[tuple[int, ...], DTypeLike]:
        return (len(self.frames), *size, *self.pixel), self.dtype

    def holding(self, values: Sequence[Any] | NDArray[Any]) -> "FrameLayer":
        return self._replace(frames=values, read=None)

    def paint(self, tile: Tile, out: NDArray[Any]) -> None:
        if self.read:
            self.read(tile, out)
            return
        for values, place in zip(self.frames, out, strict=True):
            self.warp(values, tile.size, tile.matrix, place)


PICTURES = FrameLayer(warp_frame, np.uint8, (3,), GREY)
HOLES = FrameLayer(warp_nearest, np.bool)
FLOW = FrameLayer(warp_flow, np.float32, (2,))
DEPTH = FrameLayer(warp_nearest, np.float32)
