"""Painting a still picture, from only the scale and region of it that a tile needs."""

from functools import partial
from math import sqrt
from typing import NamedTuple

import numpy as np

from feedline.geometry.affine import Affine, Size, covered
from feedline.geometry.resample import footprint, resample
from feedline.geometry.tile import GREY, Tile
from feedline.media.image import Pixels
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
        area = covered(matrix.hull(window), target)
        if (
            area[0] == area[2]
            or area[1] == area[3]
            or window[2] <= window[0]
            or window[3] <= window[1]
        ):
            picture.verify()
            return
        height, width, orientation = picture.header
        scale = _jpeg_scale(matrix) if picture.reducible else 1
        if scale > 1 or orientation > 1:
            to_upright = Affine.scale(scale, scale).then(_upright(orientation, height, width))
            matrix, window = to_upright.then(matrix), to_upright.inverse().hull(window)
        region = partial(
            footprint, matrix, window, (-(-height // scale), -(-width // scale)), target
        )
        pixels = picture.pixels(scale, region)
        if recolours:
            x0, y0, x1, y1 = region()
            pixels = np.array(pixels[y0:y1, x0:x1])
            for recolour in recolours:
                recolour(pixels)
            matrix, window = Affine.shift(x0, y0).then(matrix), Affine.shift(-x0, -y0).hull(window)
        resample(pixels, matrix, window, out, area)


def _jpeg_scale(matrix: Affine) -> int:
    a, b, _, d, e, _ = matrix
    zoom = sqrt(max(a * a + d * d, b * b + e * e)) * OVERSAMPLING - 1e-9  # on the finer axis
    return 1 if zoom > 1 / 2 else 2 if zoom > 1 / 4 else 4 if zoom > 1 / 8 else 8


def _upright(orientation: int, height: int, width: int) -> Affine:
    """From a picture as stored, of this size, to the same picture upright."""
    return Affine(
        *{
            1: (1, 0, 0, 0, 1, 0),
            2: (-1, 0, width, 0, 1, 0),
            3: (-1, 0, width, 0, -1, height),
            4: (1, 0, 0, 0, -1, height),
            5: (0, 1, 0, 1, 0, 0),
            6: (0, -1, height, 1, 0, 0),
            7: (0, -1, height, -1, 0, width),
            8: (0, 1, 0, -1, 0, width),
        }[orientation]
    )
