"""The part of a canvas that shows a picture, which DETR must be told."""

from dataclasses import dataclass
from typing import Self

from feedline.geometry.affine import Affine, Rect, Size, bounds, intersect
from feedline.targets.target import Target


@dataclass
class ValidArea(Target):
    """The upright rectangle around all of the canvas's pictures."""

    rect: Rect

    def then(self, matrix: Affine, size: Size) -> Self:
        if not self._is_empty:
            return type(self)(intersect(matrix.hull(self.rect), bounds(size)))
        return self

    def joined(self, *others: Self) -> Self:
        rects = [each.rect for each in (self, *others) if not each._is_empty] or [self.rect]
        x0, y0, x1, y1 = zip(*rects, strict=True)
        return type(self)((min(x0), min(y0), max(x1), max(y1)))

    def blended(self, other: Self, weight: float) -> Self:
        return self.joined(other)

    @property
    def _is_empty(self) -> bool:
        return self.rect[2] <= self.rect[0] or self.rect[3] <= self.rect[1]
