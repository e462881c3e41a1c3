"""Painting a still picture, from only the scale and region of it that a tile needs."""

from collections.abc import Callable, Sequence
from functools import partial
from math import sqrt
from typing import NamedTuple

import numpy as np

from feedline.geometry.affine import Affine, Rect, Size, covered
from feedline.geometry.resample import footprint, resample
from feedline.geometry.tile import GREY, Tile
from feedline.media.header import ImageHeader
from feedline.media.image import Pixels
from feedline.media.jpeg import Region
from feedline.media.picture import Decoded, Picture

#: A JPEG is decoded at a reduced scale only if this many of its pixels remain per output pixel.
#: Its reduction is blockier than our filter: at 1, photos come within 1 dB of the 35 dB floor.
OVERSAMPLING = 1.2


class PictureLayer(NamedTuple):
    picture: Picture
    fill: int = GREY

    def form(self, size: Size) -> tuple[tuple[int, ...], type]:
        return (*size, 3), np.uint8

    def holding(self, values: Pixels) -> "PictureLayer":
        return PictureLayer(Decoded(values))

    def paint(self, tile: Tile, out: Pixels) -> None:
        picture, (_, _, matrix, window, recolours) = self.picture, tile
        target = out.shape[:2]
        if matrix.fills(window, target):
            area = 0, 0, target[1], target[0]
        else:
            area = x0, y0, x1, y1 = covered(matrix.hull(window), target)
            if x0 == x1 or y0 == y1 or window[2] <= window[0] or window[3] <= window[1]:
                picture.verify()
                return
        scale = picture.scale(_jpeg_scale(matrix))
        matrix, window, decoded = _as_decoded(tile, picture.header, scale)
        region = partial(footprint, matrix, window, decoded, target)
        pixels = picture.pixels(scale, region)
        if recolours:
            x0, y0, x1, y1 = region()
            pixels = np.array(pixels[y0:y1, x0:x1])
            for recolour in recolours:
                recolour(pixels)
            matrix, window = Affine.shift(x0, y0).then(matrix), Affine.shift(-x0, -y0).hull(window)
        resample(pixels, matrix, window, out, area)


class SharedPicture:
    """A picture that is decoded once for several canvases.

    That is at the finest scale, and over all the regions, of the tiles that it was told to
    `expect`. If it is painted before then, it is decoded whole and at full size.
    """

    def __init__(self, picture: Picture) -> None:
        self.header = picture.header
        self._picture, self._scale = picture, 1
        self._tiles: Sequence[tuple[Tile, Size]] = ()
        self._pixels: Pixels | None = None

    def expect(self, tiles: Sequence[tuple[Tile, Size]]) -> None:
        """All that it will be painted in, each with the size of its canvas."""
        if self._pixels is None:
            self._tiles = tiles
            self._scale = self._picture.scale(min(_jpeg_scale(tile.matrix) for tile, _ in tiles))

    def scale(self, coarsest: int) -> int:
        return self._scale

    def pixels(self, scale: int, region: Callable[[], Region]) -> Pixels:
        if self._pixels is None:
            self._pixels = self._picture.pixels(self._scale, self._region)
            self._tiles = ()  # they refer to this, and a cycle would keep the pixels for long
        return self._pixels

    def verify(self) -> None:
        self._picture.verify()

    def _region(self) -> Region:
        if not self._tiles:
            return 0, 0, self.header.width, self.header.height
        regions = (
            footprint(*_as_decoded(tile, self.header, self._scale), size)
            for tile, size in self._tiles
        )
        x0, y0, x1, y1 = zip(*regions, strict=True)
        return min(x0), min(y0), max(x1), max(y1)


def _as_decoded(tile: Tile, header: ImageHeader, scale: int) -> tuple[Affine, Rect, Size]:
    """The tile's matrix and window for the picture as stored, at 1/`scale`, and its size then."""
    (height, width, orientation), matrix, window = header, tile.matrix, tile.window
    if scale > 1 or orientation > 1:
        to_upright = Affine.scale(scale, scale).then(Affine.upright(orientation, (height, width)))
        matrix, window = to_upright.then(matrix), to_upright.inverse().hull(window)
    return matrix, window, (-(-height // scale), -(-width // scale))


def _jpeg_scale(matrix: Affine) -> int:
    a, b, _, d, e, _ = matrix
    x, y = a * a + d * d, b * b + e * e
    zoom = sqrt(x if x > y else y) * OVERSAMPLING - 1e-9  # on the finer axis
    return 1 if zoom > 1 / 2 else 2 if zoom > 1 / 4 else 4 if zoom > 1 / 8 else 8
