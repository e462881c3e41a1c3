"""An object's outline, and the pixels that it covers. Pixel i spans [i, i + 1)."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from feedline.media.object_masks import Cutout, paste

try:
    compiled: Any = import_module("feedline.media._outline")
except ImportError:  # installed without a compiler
    compiled = None


class Outline(NamedTuple):
    """The union of some polygons and of a run-length code. Either may be empty."""

    rings: Sequence[NDArray[np.floating]] = ()  #: each [n, 2], x and y
    #: Lengths of runs outside and inside by turns, down each column of the picture, as in COCO.
    runs: NDArray[np.integer] = np.zeros(0, np.uint32)

    def area(self) -> float:
        """Of the parts together, whether or not they overlap."""
        twice = (x @ np.roll(y, 1) - y @ np.roll(x, 1) for x, y in (ring.T for ring in self.rings))
        return float(sum(map(abs, twice)) / 2 + self.runs[1::2].sum())

    def paint(self, canvas: NDArray[Any], value: int) -> None:
        """Set the pixels that COCO's own tools take for it. `canvas` is [h, w]."""
        for part in self._parts(canvas.shape):
            left, top, right, bottom = part.rect
            canvas[top:bottom, left:right][part.pixels.view(np.bool)] = value

    def cutout(self, size: tuple[int, int]) -> Cutout | None:
        """The same pixels, of a picture of `size`. None if there are none."""
        if len(parts := self._parts(size)) < 2:
            return parts[0] if parts else None
        lefts, tops, rights, bottoms = zip(*(part.rect for part in parts), strict=True)
        x, y = min(lefts), min(tops)
        pixels = np.zeros((max(bottoms) - y, max(rights) - x), np.uint8)
        for part in parts:
            left, top, right, bottom = part.rect
            pixels[top - y : bottom - y, left - x : right - x] |= part.pixels
        return Cutout(x, y, pixels)

    def _parts(self, size: tuple[int, ...]) -> list[Cutout]:
        parts = [_of_ring(ring, *size) for ring in self.rings]
        return list(filter(None, [*parts, _of_runs(self.runs, size[0])]))


def _of_ring(ring: NDArray[np.floating], height: int, width: int) -> Cutout | None:
    if compiled:
        left, top, shape, data = compiled.fill(np.ascontiguousarray(ring, float), height, width)
        return Cutout.of(np.ndarray(shape, np.uint8, data), left, top) if data else None
    from faster_coco_eval.core import mask as coco

    [code] = coco.frPyObjects([ring.ravel().tolist()], height, width)
    return _of_runs(runs_in_text(code["counts"].decode()), height)


def _of_runs(runs: NDArray[np.integer], height: int) -> Cutout | None:
    """Only the columns from its first pixel to its last are ever filled in."""
    if len(runs) < 2 or not (lengths := runs[: len(runs) // 2 * 2].astype(np.intp))[1::2].any():
        return None
    left, lengths[0] = divmod(int(runs[0]), height)
    lengths = np.append(lengths, -lengths.sum() % height)
    columns = (np.arange(len(lengths)) % 2 == 1).repeat(lengths).reshape(-1, height)
    turned = Cutout.of(columns, 0, left)
    return turned and Cutout(turned.top, turned.left, np.asarray(cv2.transpose(turned.pixels)))


def ring(points: Any) -> NDArray[np.float64]:
    """[n, 2] from pairs, or from x and y by turns. A `ValueError` says what is wrong."""
    numbers = np.array(points, np.float64)
    if numbers.size % 2 or numbers.shape[1:] not in ((), (2,)) or not np.isfinite(numbers).all():
        raise ValueError("its points must be pairs of numbers, x and y")
    return numbers.reshape(-1, 2)


def box_ring(x0: float, y0: float, x1: float, y1: float) -> NDArray[np.float64]:
    return ring([x0, y0, x1, y0, x1, y1, x0, y1])


def runs_of(inside: NDArray[np.bool_]) -> NDArray[np.integer]:
    """The run-length code of [h, w] pixels."""
    edges = np.flatnonzero(np.diff(inside.T.ravel(), prepend=False))
    return np.diff(edges, prepend=0, append=inside.size)


def code_of(cutout: Cutout | None, size: tuple[int, int]) -> dict[str, Any]:
    """Its mask on a picture of `size` as COCO's compressed code, which JSON can hold."""
    from faster_coco_eval.core import mask as coco

    runs = cutout.runs(size).tolist() if cutout else [size[0] * size[1]]
    code = coco.frPyObjects({"size": list(size), "counts": runs}, *size)
    return {"size": list(size), "counts": code["counts"].decode()}


def cutout_of(code: Mapping[str, Any]) -> Cutout | None:
    """The reverse of `code_of`."""
    return Outline(runs=runs_in_text(code["counts"])).cutout(code["size"])


def encoded(mask: NDArray[np.bool]) -> dict[str, Any]:
    """As `code_of`, from [h, w] pixels."""
    return code_of(Cutout.of(np.ascontiguousarray(mask, np.bool)), mask.shape)


def decoded(code: Mapping[str, Any]) -> NDArray[np.bool]:
    return paste([cutout_of(code)], np.zeros((1, *code["size"]), np.bool))[0]


def runs_in_text(text: str) -> NDArray[np.int64]:
    """COCO's compressed code: signed numbers of five bits a character, lowest bits first.

    From the fourth on, a number is the difference from the run before the last.
    """
    bits = np.frombuffer(text.encode(errors="replace"), np.uint8) - np.uint8(48)
    lasts = np.flatnonzero(bits < 32)
    lengths = lasts - np.concatenate(([-1], lasts[:-1]))
    if not text.isascii() or bits.max(initial=0) > 63 or lengths.max(initial=0) > 7:
        raise ValueError('its "counts" are not a run-length code')
    runs = (bits[lasts].astype(np.int64) ^ 16) - 16  # the highest bits, with their sign
    for back in range(1, lengths.max(initial=0)):
        longer = lengths > back
        runs[longer] = runs[longer] << 5 | bits[lasts[longer] - back] & 31
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs
