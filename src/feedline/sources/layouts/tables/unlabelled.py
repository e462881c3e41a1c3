"""A table's images, whatever labels it has or lacks, in the order of its rows."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from feedline.errors import FeedlineError
from feedline.sources.files.finder import Finder
from feedline.sources.files.listing import Roots
from feedline.sources.files.memory import remembering
from feedline.sources.files.split_files import dataset_root
from feedline.sources.indexing.index import Watch
from feedline.sources.layouts.tables.embedded import ParquetImages
from feedline.sources.layouts.tables.finding import names_files
from feedline.sources.layouts.tables.image_table import ImageTable, Request
from feedline.sources.layouts.tables.keys import Columns
from feedline.sources.layouts.tables.table import CSV_SUFFIXES, PARQUET_SUFFIXES, open_table
from feedline.sources.recognition import entered
from feedline.sources.record import Record
from feedline.sources.source import Source
from feedline.storage.path import absolute, enter
from feedline.storage.string_column import StringColumn

Given = str | os.PathLike[str]


class TableRows(Source[Record]):
    """Its ids are the cells as they are written, and so are neither sorted nor unique."""

    is_labelled = False

    def __init__(
        self, file: Path, columns: Columns, images: Roots | None, finder: type[Finder]
    ) -> None:
        split = "test" if "submission" in file.name.lower() else None
        request = Request(file, dataset_root(file), columns, {}, images, split, finder)
        table = ImageTable(open_table(file, narrow=True), request, Watch())
        self.ids, self._files = list[str](), StringColumn()
        for line, cells in table.rows():
            if found := table.find(written := table.written(cells)):
                self.ids.append(cells[table.image].strip())
                self._files.append(found)
            else:
                table.note(table.without_file, line, written)
        self.notes = table.notes

    def __getitem__(self, index: int) -> Record:
        return Record(self.ids[index], file=self.file(index))

    def file(self, index: int) -> str:
        return self._files[range(len(self))[index]]


def is_table(path: Given) -> bool:
    with remembering():
        path = enter(absolute(path))
        return _names_files(path) or ParquetImages.recognises(path)


def open_rows(
    path: Given,
    images: Given | Sequence[Given] | None = None,
    columns: Any = None,
    finder: type[Finder] = Finder,
) -> Source[Record]:
    """Of `columns`, only `file` counts."""
    with remembering():
        path, file = enter(absolute(path)), Columns.parse(columns).file
        if _names_files(path):
            roots = entered({"images": images})["images"] if images else None
            return TableRows(path, Columns(file), roots, finder)
        if images:
            raise FeedlineError(f"{path} holds its images, so `images` does not apply to it.")
        return ParquetImages(path, None, {"file": file}, bare=True)


def _names_files(path: Path) -> bool:
    suffix = path.suffix.lower() if path.is_file() else ""
    return suffix in CSV_SUFFIXES or (suffix in PARQUET_SUFFIXES and names_files(path))
