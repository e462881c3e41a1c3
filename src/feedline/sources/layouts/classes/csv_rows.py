"""The rows of a CSV file, parsed anew on each pass so that only its bytes are held."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path

from feedline.errors import FeedlineError
from feedline.sources.files.finder import spread_step
from feedline.sources.files.listing import clean_name
from feedline.sources.files.text import MAX_TABLE_BYTES, read_limited, read_text

Row = tuple[int, list[str]]  #: the line's number, and its cells as they are written


class CsvRows:
    """The rows that are not blank, from the first with two cells: a title may be above it."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._data = read_limited(file, MAX_TABLE_BYTES)
        self._has_open_quote = self._data.count(b'"') % 2
        self._widths: Counter[int] = Counter()
        try:
            start = self._text().read(1 << 16).splitlines()[:50]
            self._delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in start))
            for _, cells in self:
                self._widths[len(cells)] += 1
        except UnicodeDecodeError:
            read_text(file, MAX_TABLE_BYTES)  # names the line
            raise
        if not self._widths:
            raise FeedlineError(
                f"{file} needs a column of images and one of classes, "
                "separated by commas, semicolons or tabs."
            )
        self.first, self.last = _cleaned(next(iter(self))[1]), _cleaned(cells)

    def __iter__(self) -> Iterator[Row]:
        return dropwhile(lambda row: sum(map(bool, _cleaned(row[1]))) < 2, self._parse())

    def samples(self) -> list[list[str]]:
        """Of each of the first row's columns, the cells that `finder.spread` would pick."""
        columns = range(len(self.first))
        steps = [spread_step(sum(n for w, n in self._widths.items() if w > c)) for c in columns]
        samples: list[list[str]] = [[] for _ in columns]
        seen = [0] * len(columns)
        for _, cells in self:
            for column in columns[: len(cells)]:
                if not seen[column] % steps[column]:
                    samples[column].append(cells[column])
                seen[column] += 1
        return [_cleaned(cells) for cells in samples]

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self._data), "utf-8-sig", newline="")

    def _parse(self) -> Iterator[Row]:
        reader = csv.reader(self._text(), delimiter=self._delimiter, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                if self._has_open_quote and reader.line_num > line:
                    raise csv.Error("a quote is never closed")
                if any(map(str.strip, cells)):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise FeedlineError(f"{self._file}, line {line}: this is not CSV ({error}).") from None


def _cleaned(cells: list[str]) -> list[str]:
    return [clean_name(cell.strip()) for cell in cells]
