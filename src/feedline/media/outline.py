"""An object's outline, and the pixels that it covers. Pixel i spans [i, i + 1)."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from feedline.media.object_masks import Cutout, paste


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
        """Set the pixels that COCO's own tools take for it. `canvas` is [h, w] in Fortran order."""
        assert canvas.flags.f_contiguous
        flat = canvas.ravel("F")
        for start, inside in self._stretches(canvas.shape):
            flat[start:][: len(inside)][inside] = value

    def cutout(self, size: tuple[int, int]) -> Cutout | None:
        """The same pixels, of a picture of `size`. None if there are none."""
        stretches, height = self._stretches(size), size[0]
        if not stretches:
            return None
        left = min(start for start, _ in stretches) // height
        right = -(-max(start + len(inside) for start, inside in stretches) // height)
        flat = np.zeros((right - left) * height, np.bool)
        for start, inside in stretches:
            flat[start - left * height :][: len(inside)] |= inside
        turned = Cutout.of(flat.reshape(-1, height), 0, left)
        return turned and Cutout(turned.top, turned.left, np.asarray(cv2.transpose(turned.pixels)))

    def _stretches(self, size: tuple[int, ...]) -> list[tuple[int, NDArray[np.bool]]]:
        """For each part, its first pixel down the columns, and all from there to its last."""
        from faster_coco_eval.core import mask as coco

        codes = [self.runs]
        if polygons := [ring.ravel().tolist() for ring in self.rings]:
            drawn = coco.frPyObjects(polygons, *size)
            codes += [np.array(runs_in_text(each["counts"].decode())) for each in drawn]
        return [
            (int(runs[0]), np.repeat(np.arange(len(lengths)) % 2 == 0, lengths))
            for runs in codes
            if (lengths := runs[1 : len(runs) // 2 * 2]).any()
        ]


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
    return Outline(runs=np.array(runs_in_text(code["counts"]))).cutout(code["size"])


def encoded(mask: NDArray[np.bool]) -> dict[str, Any]:
    """As `code_of`, from [h, w] pixels."""
    return code_of(Cutout.of(np.ascontiguousarray(mask, np.bool)), mask.shape)


def decoded(code: Mapping[str, Any]) -> NDArray[np.bool]:
    return paste([cutout_of(code)], np.zeros((1, *code["size"]), np.bool))[0]


def runs_in_text(text: str) -> list[int]:
    """COCO's compressed code: signed numbers of five bits a character, lowest bits first.

    From the fourth on, a number is the difference from the run before the last.
    """
    runs: list[int] = []
    number = shift = 0
    for character in text:
        bits = ord(character) - 48
        if not 0 <= bits < 64 or shift > 30:
            raise ValueError('its "counts" are not a run-length code')
        number, shift = number | (bits & 31) << shift, shift + 5
        if bits < 32:
            number -= (bits >> 4) << shift
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return runs
