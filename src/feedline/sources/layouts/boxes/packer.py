"""Collecting a dataset's boxes, cleaning them by one set of rules, and packing them."""

import contextlib
import math
from array import array
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from feedline.errors import BadRecordError, FeedlineError
from feedline.media.image import MAX_PIXELS, read_header
from feedline.media.outline import Outline
from feedline.sources.files.listing import Roots, scanned
from feedline.sources.indexing.index import Watch
from feedline.sources.indexing.packed import pack, record_id
from feedline.sources.source import Note
from feedline.storage.index import Index
from feedline.targets.skeleton import Skeleton

Corners = tuple[float, float, float, float]  #: xyxy

ABSENT_IMAGE = "images that are named but absent left out"
LABELS_WITHOUT_IMAGE = "label files without an image left out"
# The columns of a row. The first seven say whether two rows are the same box.
_IMAGE, _IGNORE, _LABEL, _CORNERS, _AREA, _LINE = 0, 1, 2, slice(3, 7), 7, 8


def turned(corners: Corners, degrees: float) -> Corners:
    """The box around one that is turned about its centre."""
    if not degrees % 180:
        return corners
    left, top, right, bottom = corners
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    x, y, width, height = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    across, down = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return x - across, y - down, x + across, y + down


def _is_size(height: float, width: float) -> bool:
    return 1 <= height <= MAX_PIXELS and 1 <= width <= MAX_PIXELS


class BoxPacker:
    """`line_of(origin, line)` serves a reader that finds a box's true line only for a note."""

    #: Whether readers need to parse outlines, which cost most of the time and are not kept here.
    wants_outlines: ClassVar[bool] = False
    wants_boxes: ClassVar[bool] = True  #: also of objects that have an outline
    wants_keypoints: ClassVar[bool] = False  #: if so, readers set `skeleton` too
    skeleton = Skeleton()

    def __init__(
        self,
        root: Path | Roots,
        watch: Watch,
        line_of: Callable[[str, int], int] = lambda _, line: line,
    ) -> None:
        self.notes: list[Note] = []
        self._root, self._watch, self._line_of = root, watch, line_of
        self._numbers: dict[str, int] = {}
        self._sizes: list[tuple[int, int]] = []
        self._origins: list[str] = []
        self._rows = array("d")

    def add_image(self, file: str, origin: str, height: float, width: float) -> int:
        """The number for `add_box`. `origin` is the file with the image's boxes.

        Without a usable size, the image's own is taken.
        """
        if file in self._numbers:
            self.notes.append(Note("images named twice taken once", origin, detail=file))
            return self._numbers[file]
        if not _is_size(height, width):
            height, width = self._own_size(file)
        self._sizes.append((round(height), round(width)))
        self._origins.append(origin)
        return self._numbers.setdefault(file, len(self._numbers))

    def add_images(self, images: Sequence[tuple[str, str, float, float]]) -> list[int]:
        """As `add_image` for each, with the headers that are needed read many at once."""
        files = [file for file, _, height, width in images if not _is_size(height, width)]
        sizes = dict(zip(files, scanned("Reading image sizes", self._own_size, files), strict=True))
        return [self.add_image(f, origin, *sizes.get(f, (h, w))) for f, origin, h, w in images]

    def _own_size(self, file: str) -> tuple[int, int]:
        self._watch(file)
        with contextlib.suppress(BadRecordError):  # raised again when the record is fetched
            return read_header(file).size
        return MAX_PIXELS, MAX_PIXELS

    def size_of(self, image: int) -> tuple[int, int]:
        """(height, width); both are `MAX_PIXELS` where nothing tells them."""
        return self._sizes[image]

    def add_box(
        self,
        image: int,
        label: int,
        corners: Corners,
        *,
        line: int = 0,
        ignore: bool = False,
        crowd: bool = False,
        area: float = 0,
        outline: Outline | None = None,
        keypoints: NDArray[Any] | None = None,
    ) -> None:
        """A `crowd` is a region to `ignore` too, except in a mask, where it has its class."""
        self._rows.extend((image, ignore or crowd, label, *corners, area, line))

    def pack(self, classes: Sequence[str], where: object) -> Index:
        """The index for `BoxLayout`. `where` names the data in an error."""
        if not self._numbers:
            raise FeedlineError(f"{where} has no images{self._why()}.")
        files = list(self._numbers)
        sizes = np.array(self._sizes, np.int32)
        rows = np.frombuffer(self._rows).reshape(-1, 9)
        kept = np.flatnonzero(self._clean(rows, sizes, files, classes))
        if not len(rows := rows[kept]):
            raise FeedlineError(
                f"{where} has {len(files):,} images, but none of them has a box{self._why()}. "
                "Check that the labels are there, and named like their images."
            )
        order = sorted(range(len(files)), key=lambda n: record_id(self._root, files[n]))
        records = np.argsort(order)[rows[:, _IMAGE].astype(np.intp)]
        trainable = records[rows[:, _IGNORE] == 0]
        places = np.lexsort((rows[:, _IGNORE], records))
        rows = rows[places]
        index = pack(
            self._root,
            [files[n] for n in order],
            classes,
            self.notes,
            sizes=sizes[order],
            starts=np.cumsum(np.bincount(records + 1, minlength=len(files) + 1)),
            counts=np.bincount(trainable, minlength=len(files)).astype(np.int32),
            boxes=rows[:, _CORNERS].astype(np.float32),
            labels=rows[:, _LABEL].astype(np.int32),
            areas=rows[:, _AREA],
        )
        self._add_columns(index, kept[places])
        return index

    def _add_columns(self, index: Index, kept: NDArray[np.intp]) -> None:
        """Those of a subclass. `kept` has, for each packed box, its place among those added."""

    def _details(self) -> NDArray[np.float64]:
        """For each box that was added, what else must be equal if it is to count as a repeat."""
        return np.zeros((len(self._rows) // 9, 0))

    def _clean(
        self,
        rows: NDArray[np.float64],
        sizes: NDArray[np.int32],
        files: Sequence[str],
        classes: Sequence[str],
    ) -> NDArray[np.bool]:
        """Clip the rows to their images, and say which are boxes that have not come before."""
        same = np.ascontiguousarray(np.column_stack([rows[:, :_AREA], self._details()]))
        same = same.view(f"V{8 * same.shape[1]}").ravel()
        repeated = np.ones(len(rows), bool)
        repeated[np.unique(same, return_index=True)[1]] = False
        corners = rows[:, _CORNERS]
        swapped = (corners[:, 2:] < corners[:, :2]).any(1)
        limits = sizes[rows[:, _IMAGE].astype(np.intp)][:, [1, 0, 1, 0]]
        corners[:] = corners.clip(0, limits).astype(np.float32)
        has_area = (corners[:, 2:] > corners[:, :2]).all(1)  # false for NaN
        for kind, chosen in (
            ("boxes with swapped corners left out", swapped),
            ("boxes without area left out", ~has_area & ~swapped),
            ("repeated boxes taken once", has_area & repeated),
        ):
            for image, label, line in rows[chosen][:, [_IMAGE, _LABEL, _LINE]].astype(int).tolist():
                detail = f"{classes[label]} in {record_id(self._root, files[image])}"
                origin = self._origins[image]
                self.notes.append(Note(kind, origin, self._line_of(origin, line) or None, detail))
        return has_area & ~repeated

    def _why(self) -> str:
        if not self.notes:
            return ""
        first = self.notes[0]
        count = sum(note.kind == first.kind for note in self.notes)
        return f" ({count:,} {first.kind}, such as {first.detail or first.file})"
