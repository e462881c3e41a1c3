"""The outlines in COCO, YOLO and LabelMe files, kept per object and painted as masks on demand."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.errors import BadRecordError, FeedlineError
from feedline.media.cache import PixelCache
from feedline.media.class_mask import IGNORE
from feedline.media.frames import cached
from feedline.media.image import read_header, upright
from feedline.media.outline import Outline, box_ring
from feedline.order.hashing import fold
from feedline.sources.indexing.packed import PackedLayout, pack, record_id
from feedline.sources.layouts.boxes import coco, labelme, yolo
from feedline.sources.layouts.boxes.packed_outlines import (
    NO_OUTLINE,
    checked_outline,
    key_of_arrays,
    outline_at,
    outline_columns,
    starts,
)
from feedline.sources.layouts.boxes.packer import BoxPacker, Corners
from feedline.sources.record import Record
from feedline.sources.source import Note
from feedline.storage.index import Index

_BACKGROUND = ("background", "_background_", "__background__")


class Shape(NamedTuple):
    """One object of an image."""

    label: int  #: a place in the source's classes, or 255
    crowd: bool
    outlined: bool  #: if not, `outline` is only its box
    outline: Outline


class OutlinePacker(BoxPacker):
    """Takes what a reader of boxes gives, and keeps the outlines."""

    wants_outlines = True
    wants_boxes = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._shapes: dict[int, list[Shape]] = defaultdict(list)

    def add_box(
        self,
        image: int,
        label: int,
        corners: Corners,
        *,
        line: int = 0,
        ignore: bool = False,
        crowd: bool = False,
        outline: Outline | None = None,
        **unused: Any,
    ) -> None:
        outline = checked_outline(outline, self._sizes[image])
        if not (outlined := outline is not None):
            self.notes.append(Note(NO_OUTLINE, self._origins[image], line or None))
            outline = checked_outline(Outline([box_ring(*corners)]), self._sizes[image])
        assert outline is not None
        self._shapes[image].append(Shape(-1 if ignore else label, crowd, outlined, outline))

    def pack(self, classes: Sequence[str], where: object) -> Index:
        """The index for `OutlineLayout`. Each of its lists of starts ends with the total."""
        if not self._numbers:
            raise FeedlineError(f"{where} has no images{self._why()}.")
        files = sorted(self._numbers, key=lambda file: record_id(self._root, file))
        images = [self._numbers[file] for file in files]
        shapes = [shape for image in images for shape in self._shapes[image]]
        if not any(shape.outlined for shape in shapes):
            raise FeedlineError(
                f"{where} has {len(files):,} images, but no outlines, which masks are made from. "
                "Export the labels with their polygons, or use boxes with `task: detect`."
            )
        own = [name for name in classes if name.lower() not in (*_BACKGROUND, labelme.IGNORED)]
        if len(own) >= IGNORE:
            raise FeedlineError(
                f"{where} has {len(own):,} classes, and a mask holds {IGNORE - 1} besides the "
                "background. Join or remove some in the annotations."
            )
        numbers = {name: n for n, name in enumerate(own, 1)} | {labelme.IGNORED: IGNORE}
        values = [*(numbers.get(name, 0) for name in classes), IGNORE]  # the last is label -1's
        columns: dict[str, Any] = {
            "sizes": np.array([self._sizes[image] for image in images], np.int32),
            "starts": starts(len(self._shapes[image]) for image in images),
            "labels": np.array([values[shape.label] for shape in shapes], np.uint8),
            "crowd": np.array([shape.crowd for shape in shapes]),
            "outlined": np.array([shape.outlined for shape in shapes]),
            **outline_columns([shape.outline for shape in shapes]),
        }
        index = pack(self._root, files, ["background", *own], self.notes, **columns)
        index.facts["key"] = key_of_arrays(columns.values())
        return index


class OutlineLayout(PackedLayout):
    """Reads what `OutlinePacker` made."""

    kind = "masks"
    #: Whether the packed points are fractions of the upright image rather than pixels.
    relative: ClassVar[bool] = False
    #: Whether a later object covers an earlier one, rather than a smaller one a larger.
    layered: ClassVar[bool] = False

    def __getitem__(self, index: int) -> Record:
        index = range(len(self))[index]
        return Record(self.ids[index], file=self.file(index), stored_mask=_Painted(self, index))

    def labels_in_use(self) -> Iterable[int]:
        return np.setdiff1d(np.append(self._index["labels"], 0), [IGNORE])

    def annotations(self) -> Sequence[NDArray[Any]]:
        return [np.array([self._index.facts["key"]], np.uint64)]

    def shapes(self, index: int) -> tuple[list[Shape], tuple[int, int], int]:
        """The record's objects, the size they are drawn at, and the orientation to undo then."""
        packed, header = self._index, read_header(self.file(index))
        size = header.size if self.relative else tuple(packed["sizes"][index].tolist())
        if size not in (header.size, (header.height, header.width)):
            raise BadRecordError(
                self.file(index),
                f"it is {header.size[1]} × {header.size[0]} pixels, but its annotation says "
                f"{size[1]} × {size[0]}; if the image was resized, resize its outlines too, and "
                "correct the size",
            )
        scale = np.array(size[::-1] if self.relative else (1, 1), np.float64)
        shapes = []
        for row in range(*packed["starts"][index : index + 2]):
            label, crowd, outlined = (
                packed[c][row].item() for c in ("labels", "crowd", "outlined")
            )
            shapes.append(Shape(label, crowd, outlined, outline_at(packed, row, scale)))
        return shapes, size, 1 if size == header.size else header.orientation

    def _paint(self, index: int) -> NDArray[np.uint8]:
        shapes, (height, width), orientation = self.shapes(index)
        if not self.layered:
            shapes.sort(key=lambda shape: (shape.outlined, not shape.crowd, -shape.outline.area()))
        mask = np.zeros((height, width), np.uint8)
        for label, _, outlined, outline in shapes:
            outline.paint(mask, label if outlined else IGNORE)
        return upright(mask, orientation)


class _Painted(NamedTuple):
    source: OutlineLayout
    number: int

    def read(self, cache: PixelCache | None) -> NDArray[np.uint8]:
        source, number = self
        salt = fold(source._index.facts["key"], 4 * number + 2 * source.layered + source.relative)
        return cached(cache, source.file(number), salt, lambda _: source._paint(number))


class CocoMasks(OutlineLayout, coco.CocoFiles):
    packer = OutlinePacker


class YoloMasks(OutlineLayout, yolo.YoloFiles):
    packer = OutlinePacker
    relative = True


class LabelMeMasks(OutlineLayout, labelme.LabelMeFiles):
    packer = OutlinePacker
    layered = True
