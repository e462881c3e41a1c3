"""Indexing a table that gives image files their classes or numbers."""

from array import array
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError, listing
from feedline.sources.files.finder import meant
from feedline.sources.indexing.index import Watch
from feedline.sources.indexing.packed import address_of, odd_file, pack_ids, record_id
from feedline.sources.layouts.tables.captions import caption_places
from feedline.sources.layouts.tables.cells import number_in
from feedline.sources.layouts.tables.image_table import ImageTable, Request
from feedline.sources.layouts.tables.keys import place_of
from feedline.sources.layouts.tables.labels import LABELS, Captions, SeveralClasses
from feedline.sources.layouts.tables.roles import (
    Samples,
    label_columns,
    locating_columns,
    unused_roles,
)
from feedline.sources.layouts.tables.selection import Assignments
from feedline.sources.layouts.tables.table import open_table
from feedline.sources.source import Kind, Note
from feedline.storage.index import Index
from feedline.storage.string_column import StringColumn, sorted_strings


def scan(kind: Kind, request: Request, known: Sequence[str], watch: Watch) -> Index:
    watch(request.file)
    return _Scan(kind, ImageTable(open_table(request.file), request, watch)).pack(known)


def label_places(kind: Kind, table: ImageTable, taken: Sequence[int]) -> list[int]:
    names, (file, _, columns, *_) = table.names, table.request
    if kind == "images":
        return caption_places(names, columns, file)
    if columns.caption:
        raise FeedlineError("`columns.caption` is only for the task `unlabelled`.")
    if columns.label:
        return [place_of(name, names, file) for name in columns.label]
    if table.has_two_headers():
        raise FeedlineError(f"{file} seems to have two rows of headers; delete the upper one.")
    if not table.has_header and kind != "values" and _has_four_numbers(table.samples):
        raise FeedlineError(
            f"{file} seems to hold boxes, but has no header. Add a first line that names its "
            "columns, such as file,xmin,ymin,xmax,ymax,class."
        )
    others = [place for place, name in enumerate(names) if name and place not in taken]
    return label_columns(kind, names, table.samples, others, file)


def _has_four_numbers(samples: Samples) -> bool:
    """In a row, and not just 0 and 1."""
    numbers = [{number_in(cell) for cell in cells if cell} for cells in samples]
    return "nnnn" in "".join("n" if each - {0, 1} and None not in each else " " for each in numbers)


class _Scan:
    """Rows are numbered as they are added to the labels."""

    def __init__(self, kind: Kind, table: ImageTable) -> None:
        file, root, columns, _, images, *_ = table.request
        self._table, self._root, self._lines = table, images or str(root), array("i")
        self._assigned = Assignments(table.names, file, columns)
        taken = [table.image, *table.selection.split_places, *self._assigned.places]
        self._places = label_places(kind, table, taken)
        names = [table.names[place] for place in self._places]
        self._labels = LABELS[kind](names, columns.separator, table.table.declared)
        head = table.head(but=[*taken, *self._places, *table.selection.places])
        self._unused = unused_roles(table.names, head, columns)

    def pack(self, known: Sequence[str]) -> Index:
        ids, odd_files, firsts = StringColumn(), StringColumn(), array("i")
        repeats: dict[int, list[int]] = {}  # by record, all its rows
        previous, seen = None, dict[str, int]()
        for entry in sorted_strings(self._entries()):
            id_, _, rest = entry.partition("\0")
            row, odd = int(rest[:8], 16), rest[8:]
            if id_ != previous:
                previous, seen = id_, {}
            if odd in seen:  # by file, since two whose accents are spelt differently share an id
                repeats.setdefault(seen[odd], [firsts[seen[odd]]]).append(row)
                continue
            seen[odd] = len(ids)
            ids.append(id_)
            odd_files.append(odd)
            firsts.append(row)
        records = np.full(len(self._lines), -1, np.int32)
        records[firsts] = np.arange(len(firsts), dtype=np.int32)
        files = {n: odd_files[n] or address_of(self._root, ids[n]) for n in repeats}
        if lost := self._settle(repeats, files, records):
            ids, odd_files = (
                StringColumn(text for n, text in enumerate(column) if n not in lost)
                for column in (ids, odd_files)
            )
            records -= np.searchsorted(sorted(lost), records).astype(np.int32)
        classes, columns = self._labels.pack(records, known) if len(ids) else ([], {})
        if not (classes or "captions" in columns):
            raise FeedlineError(
                f"{self._table.request.file} gives no {self._table.request.finder.noun} a label in "
                f'the column "{listing(self._labels.columns)}".'
            )
        columns = {**columns, **self._assigned.pack(records)}
        notes = [*self._table.notes, *self._table.selection.notes()]
        notes += [
            Note("columns of boxes or outlines passed over", str(self._table.request.file), None, c)
            for c in locating_columns(self._table.names)
            if c not in self._labels.columns
        ]
        index = pack_ids(self._root, ids, odd_files, classes, notes, **columns)  # type: ignore[arg-type]
        index.facts["unused"] = self._unused
        return index

    def _entries(self) -> Iterator[str]:
        """For each row with an image and a label, text that sorts by id and then by row.

        After the id come a NUL, the row in 8 hex digits, and the `odd_file`.
        """
        table, root = self._table, self._root
        for line, cells in table.rows():
            written = table.written(cells)
            try:
                if not (found := table.find(written)):
                    table.note(table.without_file, line, written)
                elif not self._labels.add([cells[place] for place in self._places]):
                    table.note(self._labels.lacking, line, written)
                else:
                    self._assigned.add(cells, id_ := record_id(root, found))
                    yield f"{id_}\0{len(self._lines):08x}{odd_file(root, id_, found)}"
                    self._lines.append(line)
            except FeedlineError as error:
                error.args = (f"{table.place(line)}: {error.args[0]}", *error.args[1:])
                raise
        table.forget_listings()

    def _settle(
        self, repeats: dict[int, list[int]], files: dict[int, str], records: NDArray[np.int32]
    ) -> set[int]:
        """Give the rows of one image their record. Returns the records that no row means."""
        table, lost = self._table, set()
        lines = {self._lines[row] for rows in repeats.values() for row in rows}
        rows_again = table.rows() if repeats else ()
        written = {line: table.written(cells) for line, cells in rows_again if line in lines}
        for record, rows in repeats.items():
            true, first = meant(files[record], {written[self._lines[row]] for row in rows}), None
            for row in rows:
                text = written[line := self._lines[row]]
                records[row] = record if text in true else -1
                if text not in true:
                    table.note(table.without_file, line, text)
                elif first is None:
                    first = row
                elif how := self._labels.conflict(row, first) or self._assigned.conflict(
                    row, first
                ):
                    raise FeedlineError(f"{table.place(line)}: {text} is {how}.")
                elif not isinstance(self._labels, SeveralClasses | Captions):
                    table.note("repeated rows taken once", line, text)
            if first is None:
                lost.add(record)
        return lost
