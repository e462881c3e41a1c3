"""Objects' masks on a canvas. Like pictures, they are resampled after the last transform."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from feedline.geometry.affine import Affine, Size, contains, covered, intersect, stays_inside
from feedline.geometry.resample import by_index, sample_nearest
from feedline.geometry.tile import Tile
from feedline.media.object_masks import Cutout, Cutouts, ObjectMasks


class _Part(NamedTuple):
    """Some objects of one picture."""

    masks: ObjectMasks
    rows: NDArray[np.intp]  #: among `masks`
    tile: Tile  #: has the picture's matrix and window, and no layers

    def paint(self, size: Size) -> Iterator[Cutout | None]:
        for row in self.rows.tolist():
            cutout = self.masks.cutout(row)
            yield cutout and _painted(cutout, self.tile, size)


class PlacedMasks:
    """A column of a table of instances, with a mask for each row."""

    def __init__(self, size: Size = (0, 0), parts: tuple[_Part, ...] = ()) -> None:
        self.size = size  #: of the canvas
        self._parts = parts

    @staticmethod
    def of(masks: ObjectMasks, count: int) -> "PlacedMasks":
        return PlacedMasks(masks.size, (_whole(masks, count),))

    def __len__(self) -> int:
        return sum(len(part.rows) for part in self._parts)

    def __getitem__(self, kept: NDArray[np.bool]) -> "PlacedMasks":
        parts, start = [], 0
        for masks, rows, tile in self._parts:
            if len(left := rows[kept[start : start + len(rows)]]):
                parts.append(_Part(masks, left, tile))
            start += len(rows)
        return PlacedMasks(self.size, tuple(parts))

    def __iter__(self) -> Iterator[Cutout | None]:
        """Each as it lies on the canvas, or None if nothing of it does."""
        for part in self._parts:
            yield from part.paint(self.size)

    def joined(self, *others: "PlacedMasks") -> "PlacedMasks":
        return PlacedMasks(self.size, tuple(p for each in (self, *others) for p in each._parts))

    def then(self, matrix: Affine, size: Size) -> "PlacedMasks":
        """What has left the canvas stays away, by the rule of `View.then`."""
        parts = []
        for part in self._parts:
            if not (part.tile.matrix.is_aligned or stays_inside(matrix, self.size, size)):
                part = _whole(Cutouts(list(part.paint(self.size)), self.size), len(part.rows))
            tile = part.tile.then(matrix)
            tile = tile.confined(size, ()) if tile.matrix.is_aligned else tile
            parts.append(_Part(part.masks, part.rows, tile))
        return PlacedMasks(size, tuple(parts))


def _whole(masks: ObjectMasks, count: int) -> _Part:
    return _Part(masks, np.arange(count), Tile.whole({}, masks.size))


def _painted(cutout: Cutout, tile: Tile, size: Size) -> Cutout | None:
    rect = cutout.rect
    seen = intersect(rect, tile.window)
    x0, y0, x1, y1 = covered(tile.matrix.hull(seen), size)
    if seen[2] <= seen[0] or seen[3] <= seen[1] or x0 == x1 or y0 == y1:
        return None
    to_picture = Affine.shift(cutout.left, cutout.top)
    matrix = to_picture.then(tile.matrix).then(Affine.shift(-x0, -y0))
    out = np.zeros((y1 - y0, x1 - x0), np.uint8)
    if matrix.is_aligned or not contains(tile.window, rect):
        sample_nearest(cutout.pixels, matrix, to_picture.inverse().hull(seen), out)
    else:  # quicker, since no edge of the window runs through it
        cv2.warpAffine(cutout.pixels, by_index(matrix), (x1 - x0, y1 - y0), out, cv2.INTER_NEAREST)
    return Cutout.of(out, x0, y0)
