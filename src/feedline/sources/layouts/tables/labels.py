"""Collecting the labels of a table's rows in arrays, and serving them again."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError, listing
from feedline.sources.indexing.captions import pack_captions
from feedline.sources.indexing.packed import class_name, class_order
from feedline.sources.layouts.tables.captions import captions_in
from feedline.sources.layouts.tables.cells import (
    OTHER_SEPARATORS,
    flag_in,
    is_list,
    names_in,
    number_in,
)
from feedline.sources.source import Kind
from feedline.storage.index import Column
from feedline.storage.string_column import StringColumn

Packed = tuple[list[str], Mapping[str, Column]]  #: the classes, and an index's columns

WITHOUT_CLASS = "rows without a class left out"
_LARGEST = float(np.finfo(np.float32).max)


class Labels(ABC):
    """Takes the label cells of one row after another. `declared` is as for a `Table`."""

    lacking = WITHOUT_CLASS  #: the kind of note about a row that `add` declines

    def __init__(
        self,
        columns: Sequence[str],
        separator: str | None,
        declared: Mapping[str, Sequence[str]] | None,
    ) -> None:
        self.columns, self._separator = [class_name(name) for name in columns], separator
        self._is_typed = declared is not None
        self._none = {"", "-1", "nan"} if self._is_typed else {""}
        self._listed = self.columns if columns[1:] else (declared or {}).get(columns[0], ())
        self._codes = {name: code for code, name in enumerate(dict.fromkeys(self._listed))}
        if columns[1:] and len(self._codes) < len(columns):
            raise FeedlineError(f"Two of the label columns ({listing(columns)}) have one name.")

    @abstractmethod
    def add(self, cells: Sequence[str]) -> bool:
        """Whether the row has labels. Raises `FeedlineError` for a cell that cannot be meant."""

    @abstractmethod
    def conflict(self, row: int, above: int) -> str | None:
        """How two rows that were added disagree, if they cannot both be of one image."""

    @abstractmethod
    def pack(self, records: NDArray[np.int32], known: Sequence[str]) -> Packed:
        """`records` has each added row's record, or -1. `known` are the training classes."""

    def _code(self, name: str) -> int:
        return self._codes.setdefault(name, len(self._codes))

    def _classes(self, known: Sequence[str], by_value: bool) -> tuple[list[str], NDArray[np.int32]]:
        """The classes in their order, and the number of each code."""
        first = list(dict.fromkeys([*known, *self._listed]))
        classes = class_order(self._codes, first)
        if by_value and all(name.isdecimal() and len(name) < 20 for name in classes):
            classes[len(first) :] = sorted(classes[len(first) :], key=int)
        numbers = {name: number for number, name in enumerate(classes)}
        return classes, np.array([numbers[name] for name in self._codes], np.int32)

    def _flags(self, cells: Sequence[str]) -> list[float | None]:
        flags = list(map(flag_in, cells))
        for column, cell, flag in zip(self.columns, cells, flags, strict=True):
            if (cell.strip() and flag is None and cell.lower() != "nan") or not 0 <= (
                flag or 0
            ) <= 1:
                raise FeedlineError(
                    f'"{column}" is {cell}, but each of several label columns holds 0 or 1. '
                    "For other numbers, use `task: regress`."
                )
        return flags


class OneClass(Labels):
    """A column of names, or a column for each class with a 1 in one of them."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._rows = array("i")

    def add(self, cells: Sequence[str]) -> bool:
        if len(cells) == 1:
            if (name := class_name(cells[0])) in self._none:
                return False
        elif len(names := self._ones(cells)) == 1:
            name = names[0]
        else:
            return False
        self._rows.append(self._code(name))
        return True

    def conflict(self, row: int, above: int) -> str | None:
        if self._rows[row] == self._rows[above]:
            return None
        here, there = (list(self._codes)[self._rows[each]] for each in (row, above))
        return (
            f'"{here}" here and "{there}" above; an image can have only one class. For several, '
            "use `task: multilabel`"
        )

    def pack(self, records: NDArray[np.int32], known: Sequence[str]) -> Packed:
        classes, numbers = self._classes(known, by_value=self._is_typed)
        return classes, {"labels": by_record(records, numbers[np.asarray(self._rows)])}

    def _ones(self, cells: Sequence[str]) -> list[str]:
        flags = dict(zip(self.columns, self._flags(cells), strict=True))
        names = [name for name, flag in flags.items() if flag]
        if sum(flags[name] or 0 for name in names) not in (0, 1) or len(names) > 1:
            raise FeedlineError(
                f"it has {listing(f'{name} {flags[name]:g}' for name in names)}, but an image can "
                "have only one class. For several, use `task: multilabel`."
            )
        return names


class SeveralClasses(Labels):
    """A column of several names, or a column for each class. An image may have several rows."""

    lacking = "rows with an empty label cell left out"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._counts, self._present, self._shares = array("i"), array("i"), array("f")

    def add(self, cells: Sequence[str]) -> bool:
        if len(cells) > 1:
            if None in (flags := self._flags(cells)):
                return False
            shares = {code: flag for code, flag in enumerate(flags) if flag}
        elif self._is_typed and cells[0] in self._none:  # unlike a CSV, it can tell null from []
            return False
        else:
            shares = {self._code(name): 1 for name in self._names(cells[0])}
        self._counts.append(len(shares))
        self._present.extend(shares)
        self._shares.extend(shares.values())
        return True

    def conflict(self, row: int, above: int) -> None:
        return None

    def pack(self, records: NDArray[np.int32], known: Sequence[str]) -> Packed:
        """Sparse, for thousands of classes. Of repeats, the largest share is last."""
        classes, numbers = self._classes(known, by_value=True)
        owners, shares = np.repeat(records, self._counts), np.asarray(self._shares)
        present = numbers[np.asarray(self._present)]
        order = np.lexsort((shares, present, owners))[np.count_nonzero(owners < 0) :]
        firsts = np.searchsorted(owners[order], np.arange(records.max() + 2))
        return classes, {"present": present[order], "shares": shares[order], "bounds": firsts}

    def _names(self, cell: str) -> Collection[str]:
        if cell in self._listed:
            return [cell]
        is_unclear = self._separator is None and not is_list(cell.strip())
        if mark := next((each for each in OTHER_SEPARATORS if each in cell and is_unclear), None):
            raise FeedlineError(
                f'"{cell}" has a "{mark}"; say what separates the names, with '
                f'`columns: {{separator: "{mark}"}}` or " ".'
            )
        names = names_in(cell, self._separator)
        if len(names) > len(set(names)) and {0, 1} >= set(map(flag_in, names)):
            raise FeedlineError(
                f"{cell} looks like a 0 or 1 for each class; give each class a column, or write "
                "the names of those that the image has."
            )
        return set(names) - self._none


class Numbers(Labels):
    lacking = "rows without a number left out"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._values = array("f")

    def add(self, cells: Sequence[str]) -> bool:
        numbers = [n for n in map(number_in, cells) if n is not None and abs(n) <= _LARGEST]
        if len(numbers) == len(cells):
            self._values.extend(numbers)
            return True
        for column, cell in zip(self.columns, cells, strict=True):
            if number_in(cell) is None and any(map(str.isdigit, cell)):
                raise FeedlineError(
                    f'"{column}" is {cell}; write a plain number such as 1234.5, with a point '
                    "and no unit."
                )
        return False

    def conflict(self, row: int, above: int) -> str | None:
        width = len(self.columns)
        here, there = (self._values[each * width : (each + 1) * width] for each in (row, above))
        if here == there:
            return None
        shown = [listing(f"{value:g}" for value in values) for values in (here, there)]
        return f"{shown[0]} here and {shown[1]} above; keep one row for each image, as with `where`"

    def pack(self, records: NDArray[np.int32], known: Sequence[str]) -> Packed:
        values = np.asarray(self._values).reshape(-1, len(self.columns))
        return self.columns, {"values": by_record(records, values)}


class Captions(Labels):
    """A column of texts, or none. An image may have several rows."""

    def __init__(self, columns: Sequence[str], *_: Any) -> None:
        self.columns, self._cells = list(columns), StringColumn()

    def add(self, cells: Sequence[str]) -> bool:
        self._cells.append(cells[0] if cells else "")
        return True

    def conflict(self, row: int, above: int) -> None:
        return None

    def pack(self, records: NDArray[np.int32], known: Sequence[str]) -> Packed:
        order = np.argsort(records, kind="stable")
        firsts = np.searchsorted(records[order], np.arange(records.max() + 2))
        return [], pack_captions(
            (text for row in order[first:end] for text in captions_in(self._cells[row]))
            for first, end in pairwise(firsts)
        )


LABELS: dict[Kind, type[Labels]] = {
    "labels": OneClass,
    "multilabel": SeveralClasses,
    "values": Numbers,
    "images": Captions,
}


def by_record(records: NDArray[np.int32], values: Iterable[Any]) -> NDArray[Any]:
    """The rows' `values` in the order of their records. Rows of one record must agree."""
    given = np.asarray(values)
    moved = np.empty((records.max() + 2, *given.shape[1:]), given.dtype)
    moved[records] = given  # the last place takes those of no record
    return moved[:-1]
