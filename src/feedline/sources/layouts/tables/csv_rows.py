"""The rows of a CSV file, parsed anew on each pass so that only its bytes are held."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import dropwhile
from pathlib import Path

from feedline.errors import FeedlineError
from feedline.sources.files.text import MAX_TABLE_BYTES, read_limited, read_text
from feedline.sources.layouts.tables.cells import Row, cleaned
from feedline.storage.files import read_part

START_BYTES = 1 << 18


class CsvRows:
    """The rows that are not blank, from the first with two cells: a title may be above it."""

    declared: Mapping[str, Sequence[str]] | None = None

    def __init__(self, file: Path, start: bool, narrow: bool) -> None:
        self._file = file
        data = (
            read_part(str(file), 0, START_BYTES) if start else read_limited(file, MAX_TABLE_BYTES)
        )
        is_cut = start and len(data) == START_BYTES
        self._data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1] if is_cut else data
        self._has_open_quote = not is_cut and data.count(b'"') % 2
        lines = data[:START_BYTES].decode("utf-8-sig", "replace")[: 1 << 16].splitlines()[:50]
        self._delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in lines))
        self._least = 2
        if narrow and not any(self):
            self._least = 1
        if not (first := next(iter(self), None)):
            raise FeedlineError(
                f"{file} needs a column of images and one of classes, "
                "separated by commas, semicolons or tabs."
            )
        self.first = cleaned(first[1])

    def __iter__(self) -> Iterator[Row]:
        return dropwhile(lambda row: sum(map(bool, cleaned(row[1]))) < self._least, self._parse())

    def _parse(self) -> Iterator[Row]:
        text = io.TextIOWrapper(io.BytesIO(self._data), "utf-8-sig", newline="")
        reader = csv.reader(text, delimiter=self._delimiter, skipinitialspace=True)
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
        except UnicodeDecodeError:
            read_text(self._file, MAX_TABLE_BYTES)  # names the line
            raise
