"""An object's outline, and the pixels that it covers. Pixel i spans [i, i + 1)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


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
        from faster_coco_eval.core import mask as coco

        assert canvas.flags.f_contiguous
        flat, codes = canvas.ravel("F"), [self.runs]
        if polygons := [ring.ravel().tolist() for ring in self.rings]:
            drawn = coco.frPyObjects(polygons, *canvas.shape)
            codes += [np.array(runs_in_text(each["counts"].decode())) for each in drawn]
        for runs in codes:
            if len(runs) > 1:  # only from the first pixel inside to the last
                lengths = runs[1 : len(runs) // 2 * 2]
                inside = np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)
                flat[runs[0] :][: len(inside)][inside] = value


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
