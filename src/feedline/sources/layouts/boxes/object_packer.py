"""Collecting a dataset's objects with their outlines or keypoints, beside their boxes."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.media.image import MAX_PIXELS
from feedline.media.outline import Outline, box_ring
from feedline.sources.layouts.boxes.packed_outlines import (
    NO_OUTLINE,
    checked_outline,
    key_of_arrays,
    outline_columns,
)
from feedline.sources.layouts.boxes.packer import BoxPacker, Corners
from feedline.sources.source import Note
from feedline.storage.index import Index


class _ObjectPacker(BoxPacker):
    """Each list has an entry for every box that was added."""

    wants_outlines = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._outlines: list[Outline] = []
        self._identities: list[int] = []

    def _keep(self, outline: Outline | None, *more: NDArray[Any]) -> None:
        self._outlines.append(outline := outline or Outline())
        self._identities.append(key_of_arrays([*outline.rings, outline.runs, *more]) >> 11)

    def _details(self) -> NDArray[np.float64]:
        return np.array(self._identities, np.float64)  # which holds their 53 bits

    def _add_columns(self, index: Index, kept: NDArray[np.intp]) -> None:
        columns = self._columns(kept)
        for name, column in columns.items():
            index.add(name, column)
        index.facts["key"] = key_of_arrays(columns.values())

    def _columns(self, kept: NDArray[np.intp]) -> dict[str, NDArray[Any]]:
        return outline_columns([self._outlines[row] for row in kept.tolist()])

    def _box(self, image: int, corners: Corners, outline: Outline | None) -> Corners:
        """The file's, unless it gives none."""
        if not outline or (corners[2] > corners[0] and corners[3] > corners[1]):
            return corners
        if outline.rings:
            return _around(np.concatenate(outline.rings))
        size = self.size_of(image)
        cutout = outline.cutout(size) if size[0] < MAX_PIXELS else None
        return cutout.rect if cutout else corners


class InstancePacker(_ObjectPacker):
    _has_outlines = False

    def add_box(
        self, image: int, label: int, corners: Corners, *, line: int = 0, **details: Any
    ) -> None:
        size = self.size_of(image)
        if outline := checked_outline(details.get("outline"), size):
            self._has_outlines = True
        else:
            self.notes.append(Note(NO_OUTLINE, self._origins[image], line or None))
            details["ignore"] = True
            outline = Outline([box_ring(*np.clip(np.nan_to_num(corners), 0, size[::-1] * 2))])
        super().add_box(image, label, self._box(image, corners, outline), line=line, **details)
        self._keep(outline)

    def pack(self, classes: Sequence[str], where: object) -> Index:
        if self._outlines and not self._has_outlines:
            raise FeedlineError(
                f"{where} has boxes, but no outlines, which masks are made from. Export the "
                "labels with their polygons, or use the boxes with `task: detect`."
            )
        return super().pack(classes, where)


class KeypointPacker(_ObjectPacker):
    """The reader sets `skeleton` before it adds a box."""

    wants_keypoints = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._keypoints: list[NDArray[np.float64]] = []

    def add_box(self, image: int, label: int, corners: Corners, **details: Any) -> None:
        outline = checked_outline(details.get("outline"), self.size_of(image))
        if (points := details.get("keypoints")) is None:
            points = np.zeros((len(self.skeleton), 3))
        corners = self._box(image, corners, outline)
        if not any(corners) and points.any():
            corners = _around(points[points[:, 2] > 0, :2])
        if outline and outline.area() > 0.999 * Outline([box_ring(*corners)]).area():
            outline = None  # it is only the box
        super().add_box(image, label, corners, **details)
        self._keep(outline, points)
        self._keypoints.append(points)

    def pack(self, classes: Sequence[str], where: object) -> Index:
        if self._keypoints and not any(points.any() for points in self._keypoints):
            raise FeedlineError(
                f"{where} has boxes, but no keypoints. Give the annotations that have them as the "
                "path, or use the boxes with `task: detect`."
            )
        index = super().pack(classes, where)
        index.facts["skeleton"] = asdict(self.skeleton)
        return index

    def _columns(self, kept: NDArray[np.intp]) -> dict[str, NDArray[Any]]:
        return super()._columns(kept) | {"keypoints": np.stack(self._keypoints)[kept]}


def _around(points: NDArray[Any]) -> Corners:
    return *points.min(0).tolist(), *points.max(0).tolist()
