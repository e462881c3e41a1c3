"""The layouts whose objects have masks or keypoints besides their boxes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.geometry.affine import Affine
from feedline.media.image import ImageHeader, upright
from feedline.media.object_masks import Cutout, paste
from feedline.media.outline import Outline, code_of
from feedline.order.hashing import key_of
from feedline.sources.layouts.boxes import coco, labelme, yolo
from feedline.sources.layouts.boxes.layout import BoxLayout
from feedline.sources.layouts.boxes.object_packer import InstancePacker, KeypointPacker
from feedline.sources.layouts.boxes.packed_outlines import outline_at
from feedline.sources.record import Record
from feedline.storage.index import Index
from feedline.targets.keypoints import on_canvas
from feedline.targets.skeleton import Skeleton
from feedline.targets.truth import FILLED, MaskTruth, PoseTruth


class _Outlines(NamedTuple):
    """Those of one record, which are drawn one by one as they are asked for."""

    packed: Index
    first: int  #: the row of the record's first object
    size: tuple[int, int]
    scale: tuple[int, int]  #: from packed points to pixels
    orientation: int  #: to undo, if they were drawn on the picture as it is stored

    def outline(self, row: int) -> Outline:
        return outline_at(self.packed, self.first + row, self.scale)

    def cutout(self, row: int) -> Cutout | None:
        if self.orientation == 1:
            return self.outline(row).cutout(self.size)
        stored = self.size[::-1]
        mask = paste([self.outline(row).cutout(stored)], np.zeros((1, *stored), np.bool))[0]
        return Cutout.of(upright(mask.view(np.uint8), self.orientation))


class ObjectLayout(BoxLayout):
    """Reads what a packer of objects made."""

    def annotations(self) -> Sequence[NDArray[Any]]:
        return [*super().annotations(), _exact(self._index.facts["key"])]

    def _outlines(self, index: int) -> _Outlines:
        """For a record whose boxes were read, which checks its size."""
        header, first = self._header(index), int(self._all_rows(index).start)
        if self.relative:
            return _Outlines(self._index, first, header.size, header.size[::-1], 1)
        is_upright = tuple(self._index["sizes"][index].tolist()) == header.size
        orientation = 1 if is_upright else header.orientation
        return _Outlines(self._index, first, header.size, (1, 1), orientation)


class InstanceLayout(ObjectLayout):
    kind = "instances"

    def __getitem__(self, index: int) -> Record:
        record = super().__getitem__(index)
        record.stored_masks = self._outlines(index)
        return record

    def truth(self, index: int) -> MaskTruth:  # type: ignore[override]
        boxes, labels, crowd, _ = super().truth(index)
        outlines, areas = self._outlines(index), self._index["areas"][self._all_rows(index)].copy()
        codes = []
        for row in range(len(boxes)):
            codes.append(code_of(cutout := outlines.cutout(row), outlines.size))
            if cutout and not areas[row] > 0:
                areas[row] = np.count_nonzero(cutout.pixels)
        return MaskTruth(boxes, labels, crowd, areas, codes)


class KeypointLayout(ObjectLayout):
    kind = "keypoints"

    @cached_property
    def skeleton(self) -> Skeleton:
        return Skeleton.of_dict(self._index.facts["skeleton"])

    def __getitem__(self, index: int) -> Record:
        record = super().__getitem__(index)
        outlines, rows = self._outlines(index), self._trained_rows(index)
        record.keypoints = on_canvas(self._keypoints(index, rows), outlines.size)
        if (outlined := self._outlined(rows)).any():
            record.stored_masks, record.outlined = outlines, outlined
        return record

    def truth(self, index: int) -> PoseTruth:  # type: ignore[override]
        boxes, labels, crowd, areas = super().truth(index)
        outlines, rows = self._outlines(index), self._all_rows(index)
        for row in np.flatnonzero(~(self._index["areas"][rows] > 0)).tolist():
            areas[row] = outlines.outline(row).area() or FILLED * areas[row]
        return PoseTruth(boxes, labels, crowd, areas, self._keypoints(index, rows))

    def annotations(self) -> Sequence[NDArray[Any]]:
        named = key_of(repr((self.skeleton.names, self.skeleton.flip)))
        return [*super().annotations(), _exact(named)]

    def _outlined(self, rows: slice) -> NDArray[np.bool]:
        ends = slice(rows.start, rows.stop + 1)
        return np.diff(self._index["rings"][ends] + self._index["codes"][ends]) > 0

    def _keypoints(self, index: int, rows: slice) -> NDArray[np.float64]:
        """In pixels of the upright image, inside it or not."""
        points, outlines = np.array(self._index["keypoints"][rows]), self._outlines(index)
        points[..., :2] *= outlines.scale
        if outlines.orientation > 1:
            points[..., :2] = _upright(self._header(index)).apply(points[..., :2])
            if outlines.orientation in (5, 7) and self.skeleton.flip:  # these mirror the picture
                points = points[:, list(self.skeleton.flip)]
        return np.where(points[..., 2:] > 0, points, 0)


def _upright(header: ImageHeader) -> Affine:
    return Affine.upright(header.orientation, (header.height, header.width))


def _exact(key: int) -> NDArray[np.uint32]:
    """In halves, which a digest's floats hold exactly."""
    return np.array(divmod(key, 1 << 32), np.uint32)


class CocoInstances(InstanceLayout, coco.CocoFiles):
    packer = InstancePacker


class YoloInstances(InstanceLayout, yolo.YoloFiles):
    packer = InstancePacker
    relative = True


class LabelMeInstances(InstanceLayout, labelme.LabelMeFiles):
    packer = InstancePacker


class CocoKeypoints(KeypointLayout, coco.CocoFiles):
    packer = KeypointPacker


class YoloKeypoints(KeypointLayout, yolo.YoloFiles):
    packer = KeypointPacker
    relative = True


class LabelMeKeypoints(KeypointLayout, labelme.LabelMeFiles):
    packer = KeypointPacker


LAYOUTS = (
    *(CocoInstances, YoloInstances, LabelMeInstances),
    *(CocoKeypoints, YoloKeypoints, LabelMeKeypoints),
)
