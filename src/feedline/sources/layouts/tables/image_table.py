"""A table with a column that names image files: its header, its rows and where the files are."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from feedline.errors import FeedlineError, listing
from feedline.sources.files.finder import Finder, spread_step
from feedline.sources.files.listing import Roots, clean_name
from feedline.sources.indexing.index import Watch
from feedline.sources.layouts.tables.cells import Row, cleaned
from feedline.sources.layouts.tables.keys import Columns, Where, place_of
from feedline.sources.layouts.tables.roles import FILE_WORDS, is_label_name, one_of
from feedline.sources.layouts.tables.selection import Selection
from feedline.sources.layouts.tables.table import Table
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.sources.source import Note
from feedline.storage import tree

WITHOUT_IMAGE = "rows without an image left out"
WITHOUT_VIDEO = "rows without a video left out"
HEAD_ROWS = 10_000


class Request(NamedTuple):
    """Which rows of which table a source is made of. Its `str` tells one index from another."""

    file: Path
    root: Path
    columns: Columns = Columns()
    where: Where = {}  # noqa: RUF012
    images: Roots | None = None
    split: str | None = None  #: in place of the one in the file's name; of `columns.split`
    finder: type[Finder] = Finder  #: says what kind of file a row names


class ImageTable:
    """No object is kept for a sound row."""

    def __init__(self, table: Table, request: Request, watch: Watch) -> None:
        self.table, self.request, self.notes = table, request, list[Note]()
        self.names, self._finder = table.first, request.finder(watch)
        file, root, columns, _, images, split, _ = request
        self.samples, last = self._sample()
        given = None if columns.file is None else [place_of(columns.file, self.names, file)]
        folders = {
            place: found
            for place in given or range(len(self.names))
            if (found := self._finder.image_folders(file, root, self.samples[place], images, split))
        }
        if not folders and len(list(islice(table, 2))) < 2:
            noun = request.finder.noun
            raise FeedlineError(
                f"{file} has one row, which names no {noun}: {listing(self.names)}."
            )
        if not folders:
            example = self.samples[given[0]][-1:] if given else None
            raise _no_images(request, self.names, example, last)
        self.has_header = table.declared is not None or not any(
            self._is_image(self.names[place], found) for place, found in folders.items()
        )
        if not self.has_header:
            self.names = [str(number + 1) for number in range(len(self.names))]
        elif self._selection().takes(self.names):
            self.samples = [cells[1:] for cells in self.samples]
        with_suffix = [place for place, cell in enumerate(last) if place in folders and "." in cell]
        self.image = one_of(
            with_suffix or [*folders], FILE_WORDS, self.names, f"{file}: the {request.finder.noun}s"
        )
        self._folders, self.selection = folders[self.image], self._selection()

    def rows(self) -> Iterator[Row]:
        """Those that the source takes, each with a cell for every column."""
        width, is_chosen = len(self.names), bool(self.selection.places)
        for line, cells in islice(self.table, self.has_header, None):
            if len(cells) != width:
                if any(map(str.strip, cells[width:])):
                    raise FeedlineError(
                        f"{self.place(line)}: there are {len(cells)} cells for {width} columns; "
                        "put a cell that contains the separator in quotes."
                    )
                cells.extend([""] * (width - len(cells)))
            if not is_chosen or self.selection.takes(cells):
                yield line, cells

    def head(self, but: Collection[int | None] = ()) -> list[list[str]]:
        """The first cells of each column, `but` for some."""
        columns = {place: list[str]() for place in range(len(self.names)) if place not in but}
        for _, cells in islice(self.rows(), HEAD_ROWS if columns else 0):
            for place, column in columns.items():
                column.append(cells[place])
        return [cleaned(columns.get(place, ())) for place in range(len(self.names))]

    def written(self, cells: list[str]) -> str:
        return clean_name(cells[self.image].strip())

    def find(self, written: str) -> str | None:
        return self._finder.image_in(written, self._folders)

    def has_two_headers(self) -> bool:
        """As a spreadsheet has, with a few titles above the names of all its columns."""
        second = next(self.rows(), (0, []))[1]
        has_gaps = not all(self.names[1:]) and all(map(str.strip, second))
        is_vague = has_gaps and not any(map(is_label_name, self.names))
        return bool(is_vague and second and not self.find(self.written(second)))

    @property
    def without_file(self) -> str:
        """The kind of note about a row whose file was not found."""
        return WITHOUT_IMAGE if self.request.finder is Finder else WITHOUT_VIDEO

    def forget_listings(self) -> None:
        """They are as large as the index that is about to be made."""
        del self._finder

    def note(self, kind: str, line: int, written: str) -> None:
        self.notes.append(Note(kind, str(self.request.file), line, written))

    def place(self, line: int) -> str:
        return f"{self.request.file}, {'line' if self.table.declared is None else 'row'} {line}"

    def _selection(self) -> Selection:
        file, _, columns, where, _, split, _ = self.request
        return Selection(self.names, file, columns, where, split)

    def _sample(self) -> tuple[list[list[str]], list[str]]:
        """Of each column, the cells that `finder.spread` would pick; and the last row."""
        selection, places = self._selection(), range(len(self.names))
        least = max(selection.places, default=-1) + 1

        def taken() -> Iterator[list[str]]:
            rows = (cells for _, cells in self.table)
            return (c for c in rows if selection.takes(c + [""] * least)) if least else rows

        widths, last = Counter[int](), list[str]()
        for last in taken():
            widths[len(last)] += 1
        if not widths:
            raise selection.nothing_taken(self.names)
        steps = [spread_step(sum(n for w, n in widths.items() if w > place)) for place in places]
        samples, seen = [list[str]() for _ in places], [0] * len(places)
        for cells in taken():
            for place in places[: len(cells)]:
                if not seen[place] % steps[place]:
                    samples[place].append(cells[place])
                seen[place] += 1
        return [cleaned(cells) for cells in samples], last

    def _is_image(self, cell: str, folders: list[Path]) -> bool:
        if cell.lower().endswith(self._finder.suffixes):
            return True
        with contextlib.suppress(FeedlineError):
            return bool((found := self._finder.image_in(cell, folders)) and tree.stat(found))
        return True  # in two of the folders


def _no_images(
    request: Request, names: list[str], example: list[str] | None, row: list[str]
) -> FeedlineError:
    file, noun = request.file, request.finder.noun
    if request.finder is Finder and any(c.strip().lower().endswith(VIDEO_SUFFIXES) for c in row):
        return FeedlineError(
            f"{file} names videos, not images. To learn their classes, give "
            "`--task classify_video`."
        )
    places = listing(request.images.values()) if request.images else request.root
    what = f"No column of {file} ({listing(names)}) names {noun}s"
    if example is not None:
        what = f'"{request.columns.file}" ({listing(example)}, …) of {file} names no {noun}s'
    return FeedlineError(
        f"{what} under {places}. Say where they are with the source's `images`, a folder or a "
        "list of folders."
    )
