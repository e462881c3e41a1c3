"""The files and folders of an archive, or of a folder in an object store, packed in an index."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.storage.index import Column, Index
from feedline.storage.place import name_key

ROOT = 0
_CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"}


def is_visible(name: str) -> bool:
    """Not a hidden file, nor what systems leave behind."""
    return name[0] != "." and name not in _CLUTTER


class Members:
    """Reads what `pack_members` made. A member is known by its row in the index's columns."""

    def __init__(self, index: Index) -> None:
        self.index, self.names = index, index.strings("names")
        self.strings = cache(index.strings)
        self._keys, self._rows = index["keys"].data, index["rows"].data
        self._firsts, self._counts = index["firsts"].data, index["counts"].data

    def __reduce__(self) -> tuple[Any, ...]:
        return Members, (self.index,)

    def find(self, path: str) -> int | None:
        key, keys = name_key(path), self._keys
        at = bisect_left(keys, key)
        while at < len(keys) and keys[at] == key:
            if self.names[row := self._rows[at]] == path:
                return row
            at += 1
        return None

    def is_folder(self, row: int) -> bool:
        return self._counts[row] >= 0

    def children(self, row: int) -> range:
        return range(self._firsts[row], self._firsts[row] + self._counts[row])

    def name(self, row: int) -> str:
        """The last part of its path."""
        return self.names[row].rpartition("/")[2]


def pack_members(
    paths: Sequence[str], facts: dict[str, Any], **columns: NDArray[Any] | list[str]
) -> Index:
    """An index of `/`-separated relative `paths`, where a folder's ends in `/` or is left out.

    `columns` have a value for each path. Of two with one path, the later counts.
    """
    given = {path: number for number, path in enumerate(paths) if not path.endswith("/")}
    folders = {""}
    for path in paths:
        while (path := path.rpartition("/")[0]) not in folders:
            folders.add(path)
    given |= dict.fromkeys(folders, -1)
    names = sorted(given, key=lambda path: path.rpartition("/")[::2])  # a folder's children adjoin
    rows = {path: row for row, path in enumerate(names) if path in folders}
    parents = np.array([rows[path.rpartition("/")[0]] for path in names[1:]], np.int64)
    firsts, counts = np.zeros(len(names), np.int64), np.full(len(names), -1, np.int64)
    counts[list(rows.values())] = 0
    held, first, count = np.unique(parents, return_index=True, return_counts=True)
    firsts[held], counts[held] = first + 1, count
    keys = np.fromiter(map(name_key, names), np.uint64, len(names))
    order, numbers = np.argsort(keys), [given[path] for path in names]
    moved: dict[str, Column] = {
        name: [column[n] if n >= 0 else "" for n in numbers]
        if isinstance(column, list)
        else np.append(column, np.zeros(1, column.dtype))[numbers]
        for name, column in columns.items()
    }
    return Index(
        facts, names=names, keys=keys[order], rows=order, firsts=firsts, counts=counts, **moved
    )
