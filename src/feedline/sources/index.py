"""A source's listing and annotations, packed in arrays and kept in the user's cache folder.

A large index is memory-mapped, so workers and ranks share one copy, and only the first rank to ask
scans the data. A stored index is used only while every file and folder it was made from is
unchanged.
"""

import contextlib
import json
import mmap
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, overload

import filelock
import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.order.hashing import key_of
from feedline.system.machine import cache_folder

FORMAT = 4  # raise it whenever a reader would now pack the same files differently
MAP_FROM = 1 << 20  # bytes; a mapping costs a file descriptor, so small indexes are just read
SETTLED = 2.0  # seconds; some disks give two edits within this time the same timestamp


class Index:
    """Named arrays, named lists of strings, and `facts`, which are anything JSON can hold."""

    def __init__(self, facts: dict[str, Any], **columns: NDArray[Any] | list[str]) -> None:
        self.facts = facts
        self._arrays: dict[str, NDArray[Any]] = {}
        self._origin: tuple[Path, int] | None = None  # the mapped file and its inode
        for name, column in columns.items():
            self._add(name, column)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def strings(self, name: str) -> "Strings":
        return Strings(self, name)

    def __getstate__(self) -> object:
        return self._origin or self.__dict__

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):
            state, wanted = _load(state[0]).__dict__, state
            if state["_origin"] != wanted:
                raise FeedlineError("The data changed while it was being loaded; run again.")
        self.__dict__.update(state)

    def _add(self, name: str, column: NDArray[Any] | list[str]) -> None:
        if isinstance(column, list):
            encoded = [text.encode("utf-8", "surrogatepass") for text in column]
            self._arrays[f"{name}.starts"] = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
            column = np.frombuffer(b"".join(encoded), np.uint8)
        self._arrays[name] = np.ascontiguousarray(column)


class Strings(Sequence[str]):
    """A list of strings that lives in an index, and so is never copied into a worker."""

    def __init__(self, index: Index, name: str) -> None:
        self._place = (index, name)
        self._text = index[name].data
        self._starts = index[f"{name}.starts"].data
        self._firsts, self._ends = self._starts[:-1], self._starts[1:]

    def __reduce__(self) -> tuple[Any, ...]:
        return Strings, self._place

    def __len__(self) -> int:
        return len(self._starts) - 1

    @overload
    def __getitem__(self, at: int) -> str: ...
    @overload
    def __getitem__(self, at: slice) -> list[str]: ...
    def __getitem__(self, at: int | slice) -> str | list[str]:
        if isinstance(at, slice):
            return [self[each] for each in range(len(self))[at]]
        return str(self._text[self._firsts[at] : self._ends[at]], "utf-8", "surrogatepass")

    def __iter__(self) -> Iterator[str]:
        text = bytes(self._text)
        for start, end in pairwise(self._starts):
            yield text[start:end].decode("utf-8", "surrogatepass")


class Watch:
    """Collects what an index depends on. Call it on a path just before reading it.

    Watching a folder covers the names in it, but not their contents. A path need not exist.
    """

    def __init__(self) -> None:
        self.stamps: dict[str, tuple[int, int, int]] = {}
        self._began = time.time()

    def __call__(self, path: str | Path) -> None:
        if str(path) not in self.stamps:
            self.stamps[str(path)] = _stamp(str(path))

    def settled(self) -> bool:
        """Whether any further edit would show, because nothing was edited around the scan."""
        first, last = self._began - SETTLED, time.time() + SETTLED
        return not any(first <= modified / 1e9 <= last for _, modified, _ in self.stamps.values())


def stored_index(identity: Iterable[object], scan: Callable[[Watch], Index]) -> Index:
    """The result of `scan`, from the user's cache folder if what it watched is unchanged.

    `identity` must tell this index from all others: the layout, the absolute path and options.
    """
    file = cache_folder() / "indexes" / f"{key_of(FORMAT, *map(str, identity)):016x}"
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, ValueError):  # absent or damaged, or a read-only home
            file.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(file.with_suffix(".lock")))
            index = _load(file)
            stamps = map(tuple, index["watched.stamps"].tolist())
            if all(_stamp(p) == s for p, s in zip(index.strings("watched"), stamps, strict=True)):
                return index
        watch = Watch()
        index = scan(watch)
        if watch.settled():
            index._add("watched", list(watch.stamps))
            index._add("watched.stamps", np.array(list(watch.stamps.values()), np.int64))
            with contextlib.suppress(OSError):
                _save(index, file)
                return _load(file)
        return index


def _stamp(path: str) -> tuple[int, int, int]:
    try:
        stat = os.stat(path)
    except (OSError, ValueError):  # the second for a name that no file can have
        return (-1, 0, 0)
    return (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def _save(index: Index, file: Path) -> None:
    """Write a line of JSON, then each array at a multiple of 8 bytes."""
    shapes = {name: (array.dtype.str, array.shape) for name, array in index._arrays.items()}
    partial = file.with_suffix(".partial")
    with partial.open("wb") as stream:
        stream.write(json.dumps([index.facts, shapes]).encode() + b"\n")
        for array in index._arrays.values():
            stream.write(bytes(-stream.tell() % 8))
            stream.write(array.tobytes())
        stream.flush()
        os.fsync(stream.fileno())
    partial.replace(file)


def _load(file: Path) -> Index:
    with file.open("rb") as stream:
        stat = os.fstat(stream.fileno())
        mapped = stat.st_size >= MAP_FROM
        data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if mapped else stream.read()
    at = data.find(b"\n") + 1
    facts, shapes = json.loads(data[:at])
    index = Index(facts)
    for name, (dtype, shape) in shapes.items():
        at += -at % 8
        index._arrays[name] = np.frombuffer(data, dtype, int(np.prod(shape)), at).reshape(shape)
        at += index[name].nbytes
    index._origin = (file, stat.st_ino) if mapped else None
    return index
