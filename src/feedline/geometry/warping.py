"""Sending frames through a matrix, and with them masks, depth, flow and intrinsics.

A matrix starts from a canvas of `size`, which the source spans whatever its own resolution.
"""

from collections.abc import Sequence
from math import sqrt
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from feedline.geometry.affine import Affine, Size, bounds, contains
from feedline.geometry.resample import by_index, reductions, resample
from feedline.geometry.tile import GREY
from feedline.media.image import Pixels

#: Frames are read at a reduced size only if this many of its pixels remain per output pixel.
HEADROOM = 1.4


def reading_size(stored: Size, size: Size, matrix: Affine, target: Size) -> Size:
    """The size to decode frames at. There are few of them, since the cache keeps each apart."""
    if _fills(matrix, size, target):
        return target
    spare, scale = min(reductions(_from_pixels(stored, size, matrix).inverse())), 1
    while spare >= 2 * scale * HEADROOM:
        scale *= 2
    return -(-stored[0] // scale), -(-stored[1] // scale)


def warp_frame(pixels: Pixels, size: Size, matrix: Affine, out: Pixels) -> None:
    stored, target = pixels.shape[:2], out.shape[:2]
    if stored == target and matrix.e > 0 and _fills(matrix, size, target):
        if matrix.a > 0:
            out[...] = pixels
        else:
            cv2.flip(pixels, 1, dst=out)
        return
    resample(pixels, _from_pixels(stored, size, matrix), bounds(stored), out)


def undistort_frame(
    pixels: Pixels,
    intrinsics: NDArray[Any],
    distortion: NDArray[Any],
    size: Size,
    matrix: Affine,
    out: Pixels,
) -> None:
    """As `warp_frame` of the undistorted frame, in one resample. `intrinsics` are the canvas's."""
    stored = pixels.shape[:2]
    lenses = [
        _camera_matrix(warp_intrinsics(intrinsics, each))
        for each in (Affine.crop(bounds(size), stored), matrix)
    ]
    maps = cv2.initUndistortRectifyMap(
        lenses[0], distortion, np.eye(3), lenses[1], (out.shape[1], out.shape[0]), cv2.CV_32FC1
    )
    # With the linear sampling that follows, this has the variance of a triangle filter.
    x, y = (
        sqrt(max(reduction**2 - 1, 1e-3) / 6)
        for reduction in reductions(_from_pixels(stored, size, matrix).inverse())
    )
    smooth = cv2.GaussianBlur(pixels, (0, 0), sigmaX=x, sigmaY=y)
    cv2.remap(smooth, *maps, cv2.INTER_LINEAR, dst=out, borderMode=cv2.BORDER_REPLICATE)
    across, down = ((at + 0.5) / side for at, side in zip(maps, stored[::-1], strict=True))
    out[(across < 0) | (across > 1) | (down < 0) | (down > 1)] = GREY


def warp_nearest(values: NDArray[Any], size: Size, matrix: Affine, out: NDArray[Any]) -> None:
    """For masks and depth, whose values must not blend. Beyond the frame they are 0."""
    if values.dtype == np.bool:
        values, out = values.view(np.uint8), out.view(np.uint8)
    _warp(values, size, matrix, out, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)


def warp_flow(flow: NDArray[Any], size: Size, matrix: Affine, out: NDArray[Any]) -> None:
    """The vectors turn, mirror and scale too. Beyond the frame nothing moves."""
    _warp(flow, size, matrix, out, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)
    a, b, _, d, e, _ = _from_pixels(flow.shape[:2], size, matrix)
    cv2.transform(out, np.array([[a, b], [d, e]]), dst=out)
    if not _covers(matrix, size, out.shape[:2]):
        inside = np.empty(out.shape[:2], np.bool)
        warp_nearest(np.ones(flow.shape[:2], np.bool), size, matrix, inside)
        out[~inside] = 0


def warp_intrinsics(intrinsics: Sequence[Any] | NDArray[Any], matrix: Affine) -> NDArray[Any]:
    """[..., 4] as fx, fy, cx, cy. The matrix may only scale and shift."""
    a, _, c, _, e, f = matrix
    return np.multiply(intrinsics, (a, e, a, e)) + np.array((0, 0, c, f))


def _warp(
    values: NDArray[Any], size: Size, matrix: Affine, out: NDArray[Any], how: int, border: int
) -> None:
    rows = by_index(_from_pixels(values.shape[:2], size, matrix))
    cv2.warpAffine(values, rows, (out.shape[1], out.shape[0]), out, how, border)


def _camera_matrix(intrinsics: NDArray[Any]) -> NDArray[np.float64]:
    fx, fy, cx, cy = intrinsics
    return np.array([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]])


def _from_pixels(stored: Size, size: Size, matrix: Affine) -> Affine:
    return Affine.crop(bounds(stored), size).then(matrix)


def _covers(matrix: Affine, size: Size, target: Size) -> bool:
    return matrix.is_upright and contains(matrix.hull(bounds(size)), bounds(target))


def _fills(matrix: Affine, size: Size, target: Size) -> bool:
    """Whether the whole frame becomes the whole output."""
    return _covers(matrix, size, target) and contains(bounds(target), matrix.hull(bounds(size)))
