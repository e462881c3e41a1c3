"""The way back from a validation sample to the image that it shows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.errors import FeedlineError
from feedline.geometry.affine import IDENTITY, Affine, Rect, Size
from feedline.targets.instances import Corners, moved
from feedline.targets.target import Target


@dataclass
class Original(Target):
    """The image in whose pixels results are given. It is lost when pictures are mixed."""

    size: Size
    truth: Any  #: its labels before any transform, under the plan's classes
    matrix: Affine = IDENTITY  #: from the image to the canvas

    def points(self, on_canvas: ArrayLike) -> NDArray[np.float32]:
        """The same points, [..., 2], in the image's pixels."""
        return self.matrix.inverse().apply(on_canvas)

    def boxes(self, on_canvas: Corners) -> Corners:
        """The same boxes in the image's pixels, clipped to it."""
        return moved(on_canvas, self.matrix.inverse(), self.size)

    def then(self, matrix: Affine, size: Size) -> Self:
        return type(self)(self.size, self.truth, self.matrix.then(matrix))

    def joined(self, *others: Self) -> None:
        return None

    def blended(self, other: Self, weight: float) -> None:
        return None

    def pasted(self, other: Self, rect: Rect, size: Size) -> None:
        return None


def originals_of(batch: Any) -> list[Original]:
    if None in batch.originals:
        raise FeedlineError(
            "Results cannot be traced back to the original images. That needs a loader made with "
            'split="val", and `val_transforms` without mosaic, mixing or a transform of yours '
            "that moves the picture."
        )
    return list(batch.originals)
