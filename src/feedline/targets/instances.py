"""Boxes as the marks of a view."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.geometry.affine import IDENTITY, Affine, Size
from feedline.sources.layouts.boxes.layout import Truth

Corners = NDArray[np.float32]  #: [n, 4], xyxy


class Original(NamedTuple):
    """The image that a validation sample shows, in whose pixels results are given."""

    size: Size
    truth: Truth  #: under the plan's classes
    matrix: Affine = IDENTITY  #: from the image to the canvas

    def boxes(self, on_canvas: Corners) -> Corners:
        """The same boxes in the image's pixels, clipped to it."""
        return moved(on_canvas, self.matrix.inverse(), self.size)


class Boxes(NamedTuple):
    """What is on the canvas of each box."""

    boxes: Corners
    labels: NDArray[np.int64]
    original: Original | None = None  #: None in training, and once no matrix leads back
    #: Whether `mosaic` made this canvas (True), passed it over (False) or has not seen it (None).
    mosaic: bool | None = None

    @staticmethod
    def joined(parts: Sequence["Boxes"], mosaic: bool | None) -> "Boxes":
        boxes, labels, *_ = zip(*parts, strict=True)
        return Boxes(np.concatenate(boxes), np.concatenate(labels), None, mosaic)

    def then(self, affine: Affine, size: Size) -> "Boxes":
        original = self.original and self.original._replace(
            matrix=self.original.matrix.then(affine)
        )
        boxes = moved(self.boxes, affine, size)
        return Boxes(boxes, self.labels, original, self.mosaic).larger_than(0)

    def larger_than(self, side: float) -> "Boxes":
        keep = has_sides_over(self.boxes, side)
        return self._replace(boxes=self.boxes[keep], labels=self.labels[keep])


def moved(boxes: Corners, affine: Affine, size: Size) -> Corners:
    """The upright hull of each box's image, clipped to a canvas of `size`."""
    a, b, c, d, e, f = affine
    # Each side of a hull comes from whichever side of the box lies furthest that way.
    same, opposite = [max(v, 0) for v in (a, d, b, e)], [min(v, 0) for v in (a, d, b, e)]
    weights = [
        same[:2] + opposite[:2],
        same[2:] + opposite[2:],
        opposite[:2] + same[:2],
        opposite[2:] + same[2:],
    ]
    hulls = boxes @ np.array(weights) + (c, f, c, f)
    return np.minimum(np.maximum(hulls, 0), size[::-1] * 2).astype(np.float32)


def has_sides_over(boxes: Corners, side: float) -> NDArray[np.bool]:
    return (boxes[:, 2] - boxes[:, 0] > side) & (boxes[:, 3] - boxes[:, 1] > side)
