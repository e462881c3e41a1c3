"""Which of a table's rows a source takes, and the group and the fold of each."""

import unicodedata
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError, listing
from feedline.order.hashing import key_of
from feedline.sources.files.listing import SPLITS, clean_name, split_name
from feedline.sources.layouts.tables.cells import flag_in, number_in
from feedline.sources.layouts.tables.keys import Columns, Value, Where, place_of
from feedline.sources.layouts.tables.labels import by_record
from feedline.sources.layouts.tables.roles import flagged_split
from feedline.sources.source import Note

_SHOWN, _REMEMBERED = 12, 1000  # of a column's values


class Selection:
    """By `where` and `columns.split`. With `split` None, the rows of all splits are taken."""

    def __init__(
        self, names: Sequence[str], table: object, columns: Columns, where: Where, split: str | None
    ) -> None:
        self._table, self._wanted = str(table), split
        self._tests = [_Test(name, place_of(name, names, table), where[name]) for name in where]
        self._split = None if columns.split is None else place_of(columns.split, names, table)
        self._flagged = None if self._split is None else flagged_split(names[self._split])
        self.split_places = [] if self._split is None else [self._split]
        self.places = [*(test.place for test in self._tests), *self.split_places]
        self._splits: set[str] = set()

    def takes(self, cells: Sequence[str]) -> bool:
        if not all([test.passes(cells) for test in self._tests]):  # noqa: C419  each sees all rows
            return False
        return self._split is None or self._wanted in (None, self.split_of(cells))

    def split_of(self, cells: Sequence[str]) -> str:
        if self._split is None:
            return ""
        name = split_name(clean_name(cells[self._split].strip()))
        if self._flagged and (flag := flag_in(name)) in (0, 1):
            name = self._flagged if flag else "test" if self._flagged == "train" else "train"
        self._splits.add(name)
        return name

    def notes(self) -> list[Note]:
        """Once all rows were seen: of what may have been left out by a slip."""
        odd = sorted(self._splits - {*SPLITS, self._wanted})
        found = [("unusual splits left out", f'"{name}"') for name in odd[:_SHOWN]]
        for test in self._tests:
            unmet, near = (
                "values of `where` that no row has",
                "values like those of `where` left out",
            )
            found += [(unmet, f"{test.name}: {value}") for value in test.unmet]
            found += [(near, f"{test.name}: {cell}") for cell in test.near_misses()]
        return [Note(kind, self._table, None, detail) for kind, detail in found]

    def nothing_taken(self, header: Sequence[str] = ()) -> FeedlineError:
        values = "; ".join(
            f'"{test.name}" has '
            + (listing([v for v in test.seen if v not in header], _SHOWN) or "nothing")
            for test in self._tests
        )
        rows = "rows" if self._split is None or not self._wanted else f"{self._wanted} rows"
        why = f" that `where` keeps: {values}" if values else ""
        return FeedlineError(f"{self._table} has no {rows}{why}.")


class _Test:
    """Text must be the cell's. A number or a truth may be spelt in any way, and null is empty."""

    def __init__(self, name: str, place: int, values: list[Value]) -> None:
        self.name, self.place, self.unmet = name, place, list(values)
        self.seen: dict[str, bool] = {}
        self._values = values

    def passes(self, cells: Sequence[str]) -> bool:
        if (known := self.seen.get(cell := cells[self.place].strip())) is not None:
            return known
        met = [value for value in self._values if _is(cell, value)]
        if met:
            self.unmet = [value for value in self.unmet if value not in met]
        if len(self.seen) < _REMEMBERED:
            self.seen[cell] = bool(met)
        return bool(met)

    def near_misses(self) -> list[str]:
        wanted = {_letters(value) for value in self._values if isinstance(value, str)} - {""}
        return [cell for cell, met in self.seen.items() if not met and _letters(cell) in wanted]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def _is(cell: str, value: Value) -> bool:
    if value is None or isinstance(value, str):
        return clean_name(cell) == clean_name(value or "")
    if isinstance(value, int) and cell.isdecimal() and len(cell) < 100:  # too long for a float
        return int(cell) == value
    return flag_in(cell) == value


class Assignments:
    """The group and the fold of one row after another, where the plan names those columns."""

    def __init__(self, names: Sequence[str], table: object, columns: Columns) -> None:
        named = {"groups": columns.group, "folds": columns.fold}
        self._places = {key: place_of(name, names, table) for key, name in named.items() if name}
        self._values = {"groups": array("Q"), "folds": array("i")}
        self.places = list(self._places.values())

    def add(self, cells: Sequence[str], id_: str) -> None:
        """A row without a group is one by itself."""
        for key, place in self._places.items():
            cell = clean_name(cells[place].strip())
            if key == "groups":
                group = cell.removesuffix(".0")  # as pandas writes whole numbers beside a gap
                self._values[key].append(key_of("group", group) if group else key_of("id", id_))
            elif (fold := number_in(cell)) is None or fold % 1 or abs(fold) >= 1 << 31:
                raise FeedlineError(
                    f'its fold is "{cell}", but must be a whole number. Leave such rows out with '
                    "`where`, or use `folds` in place of the column."
                )
            else:
                self._values[key].append(int(fold))

    def conflict(self, row: int, above: int) -> str | None:
        for key in self._places:
            if self._values[key][row] != self._values[key][above]:
                return f"in another {key[:-1]} above; give all its rows the same"
        return None

    def pack(self, records: NDArray[np.int32]) -> dict[str, NDArray[Any]]:
        return {key: by_record(records, self._values[key]) for key in self._places}
