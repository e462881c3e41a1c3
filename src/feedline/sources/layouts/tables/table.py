"""A file of rows and columns, in either format."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from feedline.sources.layouts.tables.cells import Row
from feedline.sources.layouts.tables.csv_rows import CsvRows
from feedline.sources.layouts.tables.parquet_rows import ParquetRows

CSV_SUFFIXES, PARQUET_SUFFIXES = (".csv", ".tsv"), (".parquet",)


class Table(Protocol):
    first: list[str]  #: the cells of the first row, which is the header if there is one
    #: The classes of a column, where the file declares them. None for a CSV, which cannot.
    declared: Mapping[str, Sequence[str]] | None

    def __iter__(self) -> Iterator[Row]:
        """The first row too."""


def open_table(file: Path, *, start: bool = False, narrow: bool = False) -> Table:
    """`start` allows it to leave out all but the first rows, and `narrow` to have one column."""
    if file.suffix.lower() in PARQUET_SUFFIXES:
        return ParquetRows(str(file), start)
    return CsvRows(file, start, narrow)
