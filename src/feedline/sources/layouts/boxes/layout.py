"""What the layouts of boxes share: serving packed boxes in pixels of the upright image."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from feedline.errors import BadRecordError
from feedline.media.image import ImageHeader, read_header
from feedline.sources.indexing.packed import PackedLayout
from feedline.sources.record import Record
from feedline.sources.source import Kind
from feedline.storage.index import Index
from feedline.targets.truth import Truth, box_areas


class BoxLayout(PackedLayout):
    """Reads what `BoxPacker` made.

    Where a box lies depends on the image's size and orientation, so its header is read when a
    record is first fetched. That raises `BadRecordError` if the image does not fit its annotation.
    """

    kind: ClassVar[Kind] = "boxes"
    #: Whether the packed boxes are fractions of the upright image rather than pixels.
    relative: ClassVar[bool] = False

    def _attach(self, index: Index) -> None:
        super()._attach(index)
        #: [len], how many boxes each record has to train on.
        self.box_counts: NDArray[np.int32] = index["counts"]
        self._headers = np.zeros((len(self), 3), np.int32)  # zeros until read

    def __getitem__(self, index: int) -> Record:
        rows = self._trained_rows(index)
        boxes, labels = self._boxes(index, rows), self._index["labels"][rows].astype(np.int64)
        return Record(self.ids[index], file=self.file(index), boxes=boxes, labels=labels)

    def truth(self, index: int) -> Truth:
        """The record's boxes, followed by its regions to ignore."""
        rows = self._all_rows(index)
        boxes, areas = self._boxes(index, rows), self._index["areas"][rows]
        return Truth(
            boxes,
            self._index["labels"][rows].astype(np.int64),
            np.arange(len(boxes)) >= self.box_counts[index],
            np.where(areas > 0, areas, box_areas(boxes)),
        )

    @property
    def has_fractions(self) -> bool:
        """Whether boxes that should be in pixels all lie within the first one or two."""
        is_small = self._index["boxes"].max() <= 2 and self._index["sizes"].min() > 2
        return not self.relative and bool(is_small)

    def labels_in_use(self) -> Iterable[int]:
        return np.unique(self._index["labels"])

    def annotations(self) -> Sequence[NDArray[Any]]:
        return [self._index[name] for name in ("starts", "counts", "boxes", "labels")]

    def _all_rows(self, index: int) -> slice:
        starts = self._index["starts"]
        return slice(starts[:-1][index], starts[1:][index])

    def _trained_rows(self, index: int) -> slice:
        start = self._index["starts"][:-1][index]
        return slice(start, start + self.box_counts[index])

    def _boxes(self, index: int, rows: slice) -> NDArray[np.float32]:
        boxes, header = self._index["boxes"][rows], self._header(index)
        height, width = header.size
        if self.relative:
            return boxes * np.array([width, height, width, height], np.float32)
        declared = tuple(self._index["sizes"][index].tolist())
        if declared == header.size:
            return boxes.copy()
        if declared == (header.height, header.width):
            return _turned(boxes, header)
        raise BadRecordError(
            self.file(index),
            f"it is {width} × {height} pixels, but its annotation says {declared[1]} × "
            f"{declared[0]}; if the image was resized, resize its boxes too, and correct the size",
        )

    def _header(self, index: int) -> ImageHeader:
        known = self._headers[index]
        if not known[0]:
            known[:] = read_header(self.file(index))
        return ImageHeader(*known.tolist())


def _turned(boxes: NDArray[np.float32], header: ImageHeader) -> NDArray[np.float32]:
    """Boxes on the stored picture, moved with it by an EXIF orientation from 5 to 8."""
    height, width = header.size
    turned = np.ascontiguousarray(boxes[:, [1, 0, 3, 2]])
    if header.orientation in (6, 7):
        turned[:, [0, 2]] = width - turned[:, [2, 0]]
    if header.orientation in (7, 8):
        turned[:, [1, 3]] = height - turned[:, [3, 1]]
    return turned
