"""The objects in a picture, as one table with a row for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.geometry.affine import Affine, Size
from feedline.targets.target import Target
from feedline.targets.truth import Truth, box_areas

Corners = NDArray[np.float32]  #: [n, 4], xyxy

THINNEST = 1  #: pixels; a box with a side this short is not trained on


@dataclass
class Instances(Target):
    """Each field is a column. Rows are dropped and joined across all of them at once."""

    has_classes = True
    needs = 'xyxy "boxes" [n, 4] with as many integer "labels"'

    boxes: Corners  #: what is on the canvas of each
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.labels)

    def columns(self) -> dict[str, Any]:
        """Arrays, or what can be indexed like them and has `joined`."""
        return vars(self)

    def rows(self, kept: NDArray[np.bool]) -> Self:
        return type(self)(**vars(self) | {key: each[kept] for key, each in self.columns().items()})

    def then(self, matrix: Affine, size: Size) -> Self:
        boxes = moved(self.boxes, matrix, size)
        return type(self)(boxes, self.labels).with_area()

    def with_area(self) -> Self:
        """Without the rows whose boxes have none."""
        kept = has_sides_over(self.boxes, 0)
        return self if np.count_nonzero(kept) == len(kept) else self.rows(kept)

    def joined(self, *others: Self) -> Self:
        columns = {}
        for key, own in self.columns().items():
            rest = [getattr(each, key) for each in others]
            is_array = isinstance(own, np.ndarray)
            columns[key] = np.concatenate([own, *rest]) if is_array else own.joined(*rest)
        return replace(self, **columns)

    def blended(self, other: Self, weight: float) -> Self:
        return self.joined(other)

    def classes(self) -> list[int]:
        return self.labels.tolist()

    def renumbered(self, numbers: NDArray[np.int64]) -> Self:
        own = type(self)(**vars(self))
        own.labels = labels = numbers[self.labels]
        return own.rows(labels >= 0) if -1 in labels.tolist() else own

    @classmethod
    def parse(cls, *values: Any) -> Self:
        given, labels = values[0], np.asarray(values[1])
        if (form := getattr(getattr(given, "format", None), "name", "XYXY")) != "XYXY":
            raise ValueError(f"the boxes are {form}")  # as torchvision's BoundingBoxes say
        boxes = np.asarray(given).astype(np.float32)
        if not (boxes.size or labels.size):
            return cls.blank()
        if labels.ndim != 1 or boxes.shape != (len(labels), 4):
            raise ValueError(f"they are {list(boxes.shape)} and {list(labels.shape)}")
        if not np.isfinite(boxes).all() or (boxes[:, 2:] < boxes[:, :2]).any():
            raise ValueError("a box is not finite, or ends before it begins")
        if (labels % 1).any():
            raise ValueError("a label is not a whole number")
        return cls(boxes, labels.astype(np.int64))

    @classmethod
    def blank(cls) -> Self:
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.int64))

    def edited(self, *values: Any) -> Self:
        """A transform may leave boxes without area, which are dropped."""
        boxes = np.asarray(values[0], np.float32).reshape(-1, 4)
        return type(self)(boxes, np.asarray(values[1], np.int64).reshape(len(boxes)))

    def truth(self) -> Truth:
        """For a source that has no more to say of its objects than this table does."""
        return Truth(self.boxes, self.labels, np.zeros(len(self), np.bool), box_areas(self.boxes))

    @classmethod
    def collate(cls, targets: Sequence[Self], classes: int, mixed: bool) -> dict[str, Any]:
        kept = [each.rows(has_sides_over(each.boxes, THINNEST)) for each in targets]
        return {key: [getattr(each, key) for each in kept] for key in cls.names()}


def moved(boxes: Corners, affine: Affine, size: Size) -> Corners:
    """The upright hull of each box's image, clipped to a canvas of `size`."""
    a, b, c, d, e, f = affine
    # Each side of a hull comes from whichever side of the box lies furthest that way.
    g, h, i, j = [v if v > 0 else 0 for v in (a, d, b, e)]
    a, d, b, e = a - g, d - h, b - i, e - j
    weights = (g, h, a, d, i, j, b, e, a, d, g, h, b, e, i, j)
    numbers = np.array((*weights, c, f, c, f, *size[::-1] * 2), np.float64).reshape(6, 4)
    hulls = boxes.astype(np.float64).dot(numbers[:4])
    hulls += numbers[4]
    return np.minimum(np.maximum(hulls, 0.0), numbers[5]).astype(np.float32)


def has_sides_over(boxes: Corners, side: float) -> NDArray[np.bool]:
    return np.minimum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]) > side
