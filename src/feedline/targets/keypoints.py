"""Objects with keypoints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.geometry.affine import Affine, Size
from feedline.media.cache import PixelCache
from feedline.media.object_masks import Cutouts
from feedline.targets.instances import Instances, moved
from feedline.targets.placed_masks import PlacedMasks
from feedline.targets.truth import FILLED, PoseTruth, box_areas

VISIBLE = 2  #: COCO's visibility of a point that is seen. 1 is hidden, and 0 is not labelled.

Keypoints = NDArray[Any]  #: [n, K, 3]: x, y and visibility


@dataclass
class PosedInstances(Instances):
    needs = (
        'xyxy "boxes" [n, 4] with as many integer "labels", and "keypoints" [n, K, 3] of x, y '
        "and a visibility of 0, 1 or 2, or [n, K, 2]"
    )

    keypoints: Keypoints
    #: They serve to tighten the boxes that are `loose`. `__post_init__` fills in both.
    outlines: PlacedMasks = None  # type: ignore[assignment]
    #: [n], whether a turn or a cut has left more in an outlined object's box than the object.
    loose: NDArray[np.bool] = None  # type: ignore[assignment]
    outlined: NDArray[np.bool] = None  # type: ignore[assignment]
    #: [K], the point that each becomes in a mirror. It is no column.
    flip: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if self.outlines is None:
            self.outlines = PlacedMasks.of(Cutouts([None] * len(self), (1, 1)), len(self))
            self.outlined = np.zeros(len(self), np.bool)
        if self.loose is None:
            self.loose = np.zeros(len(self), np.bool)

    def columns(self) -> dict[str, Any]:
        return {name: column for name, column in vars(self).items() if name != "flip"}

    def then(self, matrix: Affine, size: Size) -> Self:
        boxes, stretch = moved(self.boxes, matrix, size), matrix.a * matrix.e - matrix.b * matrix.d
        is_cut = box_areas(boxes) < 0.999 * abs(stretch) * box_areas(self.boxes)
        points = self.keypoints[:, list(self.flip)] if self.flip and stretch < 0 else self.keypoints
        points = np.concatenate([matrix.apply(points[..., :2]), points[..., 2:]], axis=2)
        own = replace(
            self,
            boxes=boxes,
            keypoints=on_canvas(points, size),
            loose=self.outlined & (self.loose | is_cut | (not matrix.is_aligned)),
        ).with_area()
        own.outlines = own.outlines.then(matrix, size)
        return own

    def tightened(self) -> Self:
        """With each loose box around what is visible of its outline."""
        if not self.loose.any():
            return self
        boxes = self.boxes.copy()
        boxes[self.loose] = [m.rect if m else (0, 0, 0, 0) for m in self.outlines[self.loose]]
        return replace(self, boxes=boxes, loose=np.zeros(len(self), np.bool)).with_area()

    @classmethod
    def parse(cls, *values: Any) -> Self:
        own = Instances.parse(*values[:2])
        return cls(own.boxes, own.labels, _parsed(values[2], len(own)))

    @classmethod
    def of(cls, record: Any, cache: PixelCache | None) -> Self:
        columns = (record.boxes, record.labels, record.keypoints)
        if not (masks := record.stored_masks):
            return cls(*columns)
        return cls(*columns, PlacedMasks.of(masks, len(record.labels)), outlined=record.outlined)

    @classmethod
    def blank(cls) -> Self:
        return cls.parse([], [], [])

    def values(self) -> dict[str, Any]:
        return Instances.values(self.tightened())

    def edited(self, *values: Any) -> Self:
        own = Instances(self.boxes, self.labels).edited(*values[:2])
        points, count = _parsed(values[2], len(own)), self.keypoints.shape[1]
        if len(own) and count and points.shape[1] != count:
            raise ValueError(f"its objects have {points.shape[1]} points, and had {count}")
        points = points if len(own) else self.keypoints[:0]
        return type(self)(own.boxes, own.labels, points, flip=self.flip)

    def truth(self) -> PoseTruth:  # type: ignore[override]
        boxes, labels, crowd, areas = super().truth()
        return PoseTruth(boxes, labels, crowd, FILLED * areas, self.keypoints.astype(np.float64))

    @classmethod
    def collate(cls, targets: Sequence[Self], classes: int, mixed: bool) -> dict[str, Any]:
        return super().collate([each.tightened() for each in targets], classes, mixed)


def on_canvas(points: Keypoints, size: Size) -> NDArray[np.float32]:
    """With (0, 0, 0) for those that lie outside a canvas of `size`, or have no visibility."""
    x, y, visibility = np.moveaxis(points, -1, 0)
    slack = 1e-3  # for the rounding of points that lie on an edge
    inside = (x > -slack) & (y > -slack) & (x < size[1] + slack) & (y < size[0] + slack)
    kept = np.where((inside & (visibility > 0))[..., None], points, 0)
    return kept.clip(0, (size[1], size[0], VISIBLE)).astype(np.float32)


def checked_points(points: NDArray[Any]) -> NDArray[Any]:
    """[..., 3], with (0, 0, 0) for those without visibility. A `ValueError` says what is wrong."""
    visibility = points[..., 2]
    for other in visibility[(visibility != 0) & (visibility != 1) & (visibility != VISIBLE)][:1]:
        raise ValueError(
            f"a keypoint's visibility is {other:g}, but must be 0 (not labelled), 1 (hidden) or "
            "2 (visible)"
        )
    points = np.where(visibility[..., None] > 0, points, 0)
    if not np.isfinite(points).all():
        raise ValueError("a keypoint with a visibility is not finite")
    return points


def _parsed(given: Any, count: int) -> Keypoints:
    if given is None:
        raise ValueError("the keypoints are None")
    points = np.asarray(given).astype(np.float32)
    if not (count or points.size):
        return np.zeros((0, points.shape[1] if points.ndim == 3 else 0, 3), np.float32)
    if points.ndim != 3 or len(points) != count or points.shape[2] not in (2, 3):
        raise ValueError(f"the keypoints are {list(points.shape)}, for {count} boxes")
    if points.shape[2] == 2:
        visibility = VISIBLE * np.isfinite(points).all(2, keepdims=True)
        points = np.concatenate([points, visibility], axis=2, dtype=np.float32)
    return checked_points(points)
