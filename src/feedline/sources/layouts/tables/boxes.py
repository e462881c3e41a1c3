"""Indexing a table with a row for each box, in pixels."""

import re
from array import array
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from feedline.errors import FeedlineError
from feedline.sources.files.finder import without_namesakes
from feedline.sources.indexing.index import Watch
from feedline.sources.indexing.packed import class_name, class_order, record_id
from feedline.sources.layouts.boxes.packer import BoxPacker
from feedline.sources.layouts.tables.cells import flag_in, number_in
from feedline.sources.layouts.tables.image_table import WITHOUT_IMAGE, ImageTable, Request
from feedline.sources.layouts.tables.labels import WITHOUT_CLASS
from feedline.sources.layouts.tables.roles import is_group_id, unused_roles
from feedline.sources.layouts.tables.scan import label_places
from feedline.sources.layouts.tables.selection import Assignments
from feedline.sources.layouts.tables.table import open_table
from feedline.storage.index import Index

LONE_CLASS = "object"  #: of a table without a column of classes

_STARTS = [
    ("xmin", "ymin"),
    ("minx", "miny"),
    ("x0", "y0"),
    ("x1", "y1"),
    ("left", "top"),
    ("x", "y"),
]
_ENDS = [("xmax", "ymax"), ("maxx", "maxy"), ("x2", "y2"), ("x1", "y1"), ("right", "bottom")]
_EXTENTS = [("w", "h"), ("width", "height")]
_SIZES = [("imageheight", "imagewidth"), ("imgheight", "imgwidth"), ("height", "width")]
_IGNORED = {"iscrowd", "isgroupof", "difficult", "ignore"}
_PREFIXES = ("", "bbox", "box", "roi")


class BoxColumns(NamedTuple):
    corners: list[int]  #: the places of left and top, and then of right and bottom or the extent
    has_extent: bool
    has_prefix: bool
    size: list[int]  #: of the image's height and width, if it has them
    ignore: list[int]

    @property
    def places(self) -> list[int]:
        return [*self.corners, *self.size, *self.ignore]


def box_columns(names: Sequence[str]) -> BoxColumns | None:
    plain = {re.sub(r"[\W_]", "", name.lower()): place for place, name in enumerate(names)}
    if {"x3", "y3"} <= plain.keys():  # the corners of a polygon
        return None
    for prefix, end, start in product(_PREFIXES[::-1], [*_ENDS, *_EXTENTS], _STARTS):
        if len(four := {prefix + each for each in (*start, *end)}) == 4 and four <= plain.keys():
            sizes = (pair for pair in _SIZES if set(pair) <= plain.keys() - four)
            return BoxColumns(
                [plain[prefix + each] for each in (*start, *end)],
                end in _EXTENTS,
                bool(prefix),
                [plain[each] for each in next(sizes, ())],
                [plain[each] for each in _IGNORED & plain.keys()],
            )
    return None


def box_label(table: ImageTable, taken: Sequence[int]) -> int | None:
    """The place of the classes, if there are any."""
    columns = table.request.columns
    unused = unused_roles(table.names, table.head(but=taken), columns)
    names = (unused.get("split"), unused.get("fold"), *filter(is_group_id, table.names))
    taken = [*taken, *(place for place, name in enumerate(table.names) if name in names)]
    if not columns.label and all(place in taken for place, name in enumerate(table.names) if name):
        return None
    if len(places := label_places("boxes", table, taken)) > 1:
        raise FeedlineError("a box has one class, so columns.label must name one column.")
    return places[0]


def scan_boxes(request: Request, known: Sequence[str], watch: Watch) -> Index:
    watch(file := request.file)
    table, root = ImageTable(open_table(file), request, watch), request.images or request.root
    if not (box := box_columns(table.names)):
        raise FeedlineError(
            f"{file} has no columns of boxes. Call them xmin, ymin, xmax, ymax; or x1, y1, x2, y2; "
            "or x, y, width, height."
        )
    assigned = Assignments(table.names, file, request.columns)
    taken = [table.image, *box.places, *assigned.places, *table.selection.split_places]
    label = box_label(table, taken)
    spellings = list(dict.fromkeys(table.written(cells) for _, cells in table.rows()))
    found = without_namesakes(spellings, [table.find(written) for written in spellings])
    files = dict(zip(spellings, found, strict=True))

    images: dict[str, tuple[int, int, list[float]]] = {}  # its number, its first row, its size
    codes: dict[str, int] = {}
    owners, boxes = array("i"), array("d")
    for line, cells in table.rows():
        if not (image := files[written := table.written(cells)]):
            table.note(WITHOUT_IMAGE, line, written)
            continue
        size = [number_in(cells[place]) or 0 for place in box.size] or [0, 0]
        number, first, _ = images.setdefault(image, (len(images), len(owners), size))
        try:
            assigned.add(cells, record_id(root, image))
            if how := assigned.conflict(len(owners), first):
                raise FeedlineError(f"{written} is {how}.")
            corners = _corners([cells[place] for place in box.corners], box.has_extent)
        except FeedlineError as error:
            raise FeedlineError(f"{table.place(line)}: {error}") from None
        owners.append(number)
        if corners and not (name := LONE_CLASS if label is None else class_name(cells[label])):
            table.note(WITHOUT_CLASS, line, written)
        elif corners:
            is_ignored = any(flag_in(cells[place]) for place in box.ignore)
            boxes.extend((number, codes.setdefault(name, len(codes)), line, is_ignored, *corners))

    packer, classes = BoxPacker(root, watch), class_order(codes, known)
    packer.notes += [*table.notes, *table.selection.notes()]
    packer.add_images([(image, str(file), *size) for image, (_, _, size) in images.items()])  # type: ignore[misc]
    numbers = [classes.index(name) for name in codes]
    for row in np.asarray(boxes).reshape(-1, 8):
        number, code, line, ignore = map(int, row[:4])
        packer.add_box(number, numbers[code], tuple(row[4:]), line=line, ignore=bool(ignore))
    index, ids = packer.pack(classes, file), [record_id(root, image) for image in images]
    records = np.argsort(sorted(range(len(ids)), key=ids.__getitem__)).astype(np.int32)
    for name, column in assigned.pack(records[owners]).items():
        index.add(name, column)
    head = table.head(but=[*taken, *table.selection.places, label])
    index.facts["unused"] = unused_roles(table.names, head, request.columns)
    return index


def _corners(cells: list[str], has_extent: bool) -> list[float]:
    """None at all for a row that only says that its image has no box."""
    if all(cell.strip().lower() in ("", "nan") for cell in cells):
        return []
    if len(numbers := [n for n in map(number_in, cells) if n is not None]) < 4:
        raise FeedlineError(
            f"its box is {' | '.join(cells)}, but must be four numbers such as 12.5, or all empty."
        )
    left, top, right, bottom = numbers
    return [left, top, left + right, top + bottom] if has_extent else numbers
