"""Moving pixels through a matrix, once, with antialiasing."""

from importlib import import_module
from math import ceil, hypot, log, sqrt
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from feedline.geometry.affine import Affine, Rect, Size, bounds, covered, intersect
from feedline.media.image import Pixels
from feedline.media.jpeg import Region

try:
    kernels: Any = import_module("feedline.geometry._kernels")
except ImportError:  # installed without a compiler
    kernels = None

_SWAP = Affine(0.0, 1.0, 0.0, 1.0, 0.0, 0.0)
_TO_CENTRES, _TO_INDICES = Affine.shift(0.5, 0.5), Affine.shift(-0.5, -0.5)


def resample(
    pixels: Pixels, matrix: Affine, window: Rect, out: Pixels, area: Region | None = None
) -> None:
    """Paint the `window` of `pixels` into `out`, where `matrix` takes it, and touch nothing else.

    The filter is Pillow's bilinear one. It reads beyond the window, but within `footprint`.
    `area` is the part of `out` that the window covers, if the caller has worked that out.
    """
    a, b, c, d, e, f = matrix
    if a == 0 and e == 0:  # a quarter turn, as from EXIF, is upright on its side
        sideways = np.asarray(cv2.transpose(out), np.uint8)
        resample(pixels, matrix.then(_SWAP), window, sideways)
        out[...] = cv2.transpose(sideways)
        return
    x0, y0, x1, y1 = area or covered(matrix.hull(window), out.shape[:2])
    if x0 == x1 or y0 == y1:
        return
    if b == 0 and d == 0 and kernels:
        kernels.resize(pixels, out[y0:y1, x0:x1], (x0 - c) / a, 1 / a, (y0 - f) / e, 1 / e)
    else:
        _warp(pixels, matrix.then(Affine.shift(-x0, -y0)), window, out[y0:y1, x0:x1])


def sample_nearest(values: NDArray[Any], matrix: Affine, window: Rect, out: NDArray[Any]) -> None:
    """As `resample`, onto the very same pixels, for values that must not blend."""
    x0, y0, x1, y1 = covered(matrix.hull(window), out.shape[:2])
    area, matrix = out[y0:y1, x0:x1], matrix.then(Affine.shift(-x0, -y0))
    left, top, right, bottom = footprint(matrix, window, values.shape[:2], area.shape[:2])
    is_empty = window[2] <= window[0] or window[3] <= window[1]
    if is_empty or not area.size or left == right or top == bottom:
        return
    sampled = cv2.warpAffine(
        values[top:bottom, left:right],
        by_index(Affine.shift(left, top).then(matrix)),
        (x1 - x0, y1 - y0),
        flags=cv2.INTER_NEAREST,
        borderMode=cv2.BORDER_REPLICATE,
    ).reshape(area.shape)
    if matrix.is_aligned:
        area[...] = sampled
    else:
        np.copyto(area.T, sampled.T, where=_inside(matrix, window, area.shape[:2]).view(bool).T)


def by_index(matrix: Affine) -> NDArray[np.float64]:
    """The matrix for OpenCV, which puts a pixel's centre on its index."""
    return np.array(_TO_CENTRES.then(matrix).then(_TO_INDICES)).reshape(2, 3)


def footprint(matrix: Affine, window: Rect, source: Size, target: Size) -> Region:
    """The source pixels that `resample` may use."""
    back = matrix.inverse()
    x0, y0, x1, y1 = intersect(window, back.hull(bounds(target)))
    x, y = (2 * max(reduction, 1.0) + 2 for reduction in reductions(back))
    return covered((x0 - x, y0 - y, x1 + x, y1 + y), source)


def reductions(back: Affine) -> tuple[float, float]:
    """Source pixels per output pixel along the source's x and y, from the inverse matrix."""
    return hypot(back.a, back.b), hypot(back.d, back.e)


def _warp(pixels: Pixels, matrix: Affine, window: Rect, out: Pixels) -> None:
    """Any matrix: blur the source just enough, then sample it linearly."""
    height, width = out.shape[:2]
    x0, y0, x1, y1 = footprint(matrix, window, pixels.shape[:2], (height, width))
    if x0 == x1 or y0 == y1:
        return
    smooth, to_source = _prefilter(pixels[y0:y1, x0:x1], *reductions(matrix.inverse()))
    to_source = to_source.then(Affine.shift(x0, y0))
    if kernels:
        kernels.warp(
            smooth, out, to_source.then(matrix).inverse(), to_source.inverse().hull(window)
        )
        return
    warped = cv2.warpAffine(
        smooth,
        by_index(to_source.then(matrix)),
        (width, height),
        flags=cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
    if matrix.is_upright:
        out[...] = warped
    else:
        cv2.copyTo(warped, _inside(matrix, window, (height, width)), out)


def _prefilter(pixels: Pixels, x: float, y: float) -> tuple[Pixels, Affine]:
    """Blur for a reduction by (x, y). Also gives the map from the result back to `pixels`.

    A triangle filter for a reduction r has variance r²/6, of which linear sampling supplies 1/6.
    For a strong reduction, averaging blocks first supplies some of the rest at far less cost.
    """
    height, width = pixels.shape[:2]
    small = (max(1, width // max(1, int(x / 2))), max(1, height // max(1, int(y / 2))))
    blocks = (width / small[0], height / small[1])
    if small != (width, height):
        pixels = np.asarray(cv2.resize(pixels, small, interpolation=cv2.INTER_AREA))
    (x_taps, x_sigma), (y_taps, y_sigma) = (
        _gaussian(((reduction / block) ** 2 - 1) / 6 - (1 - block**-2) / 12)
        for reduction, block in zip((x, y), blocks, strict=True)
    )
    if x_taps > 1 or y_taps > 1:
        border = cv2.BORDER_REFLECT | cv2.BORDER_ISOLATED
        blurred = cv2.GaussianBlur(pixels, (x_taps, y_taps), x_sigma, None, y_sigma, border)
        pixels = np.asarray(blurred)
    return pixels, Affine.scale(*blocks)


def _gaussian(variance: float) -> tuple[int, float]:
    """The width and sigma of a sampled Gaussian with this variance."""
    if variance < 0.02:
        return 1, 1.0
    if variance < 0.55:  # three taps (w, 1, w) have variance 2w / (1 + 2w), which is not sigma²
        return 3, sqrt(-0.5 / log(variance / (2 - 2 * variance)))
    return 2 * ceil(2 * sqrt(variance)) + 1, sqrt(variance)


def _inside(matrix: Affine, window: Rect, size: Size) -> Pixels:
    """A mask of the output pixels whose centres fall in the window."""
    back, (height, width) = matrix.inverse(), size
    rows = np.arange(height) + 0.5
    left, right = np.zeros(height), np.full(height, float(width))
    for slope, offset, low, high in (
        (back.a or 1e-12, back.b * rows + back.c, window[0], window[2]),
        (back.d or 1e-12, back.e * rows + back.f, window[1], window[3]),
    ):
        one, other = (low - offset) / slope, (high - offset) / slope
        left = np.maximum(left, np.minimum(one, other))
        right = np.minimum(right, np.maximum(one, other))
    narrow = np.int16 if width < 2**15 else np.int32
    first, last = ((edge.clip(0, width) + 0.5).astype(narrow)[:, None] for edge in (left, right))
    columns = np.arange(width, dtype=narrow)
    return ((columns >= first) & (columns < last)).view(np.uint8)
