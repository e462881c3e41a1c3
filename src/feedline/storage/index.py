"""Listings and annotations, packed in arrays and kept in the user's cache folder.

A large index is memory-mapped, so workers and ranks share one copy, and only the first rank to ask
scans the data. A stored index is used only while its checksum is right.
"""

import contextlib
import json
import logging
import math
import mmap
import os
import secrets
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, overload

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.order.hashing import key_of
from feedline.storage.string_column import StringColumn
from feedline.system.locks import Lock, waiting
from feedline.system.machine import cache_folder

log = logging.getLogger("feedline")

Column = NDArray[Any] | list[str] | StringColumn

FORMAT = 7  # raise it whenever a reader would now pack the same files differently
MAP_FROM = 1 << 20  # bytes; a mapping costs a file descriptor, so small indexes are just read
#: The folder of locks and partial files. It holds only work in progress, so it is quick to list.
#: A lock goes with its work; two processes that hold one by that race merely make the index twice.
_WRITING = "writing"


class Index:
    """Named arrays, named lists of strings, and `facts`, which are anything JSON can hold."""

    def __init__(self, facts: dict[str, Any], **columns: Column) -> None:
        self.facts = facts
        self._arrays: dict[str, NDArray[Any]] = {}
        self._origin: tuple[Path, bytes] | None = None  # the mapped file and its checksum
        for name, column in columns.items():
            self.add(name, column)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def columns(self) -> list[str]:
        return [name for name in self._arrays if not name.endswith(".starts")]

    def strings(self, name: str) -> "Strings":
        return Strings(self, name)

    def __getstate__(self) -> object:
        if self._origin and self._origin[0].exists():
            return self._origin
        return self.__dict__ | {"_origin": None}  # also after the cache folder was cleared

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):
            file, checksum = state
            try:
                state = _load(file, verify=False).__dict__  # whoever pickled it has done that
            except (OSError, ValueError):
                state = {}
            if state.get("_origin") != (file, checksum):
                raise FeedlineError(
                    f"The data or its index {file} changed while it was being loaded; run again."
                )
        self.__dict__.update(state)

    def add(self, name: str, column: Column) -> None:
        if isinstance(column, list):
            column = StringColumn(column)
        if isinstance(column, StringColumn):
            self._arrays[f"{name}.starts"] = np.frombuffer(column.starts, np.int64)
            column = np.frombuffer(column.text, np.uint8)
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


def kept_index(
    identity: Iterable[object],
    make: Callable[[], tuple[Index, bool]],
    is_current: Callable[[Index], bool] = lambda index: True,
    mapped: bool = True,
) -> Index:
    """The index from the user's cache folder, or else from `make`, which says whether to keep it.

    `identity` must tell this index from all others. Thousands at a time cannot be `mapped`.
    """
    identity = list(identity)
    if index := found_index(identity, is_current, mapped):
        return index
    file = _file(identity)
    with contextlib.ExitStack() as stack:
        try:
            (writing := file.parent / _WRITING).mkdir(parents=True, exist_ok=True)
            _remove_partials(writing)
            stack.enter_context(waiting(lock := writing / f"{file.name}.lock"))
            stack.callback(_remove, lock)
        except OSError as error:
            _warn_not_kept(file.parent, error.strerror)
        with contextlib.suppress(OSError):  # there is none yet
            if not (index := _sound(file, mapped)):
                log.warning("The index %s is damaged, so it is made again.", file)
            elif is_current(index):  # another rank has made it meanwhile
                return index
        index, keep = make()
        if keep:
            try:
                _save(index, file)
                return _load(file, verify=False) if mapped else index
            except OSError as error:
                _warn_not_kept(file.parent, error.strerror)
        return index


def found_index(
    identity: Iterable[object], is_current: Callable[[Index], bool], mapped: bool = True
) -> Index | None:
    """As `kept_index`, but it neither waits for the index nor makes it."""
    with contextlib.suppress(OSError):
        if (index := _sound(_file(identity), mapped)) and is_current(index):
            return index
    return None


def _file(identity: Iterable[object]) -> Path:
    return cache_folder() / "indexes" / f"{key_of(FORMAT, *map(str, identity)):016x}"


def _sound(file: Path, mapped: bool) -> Index | None:
    try:
        return _load(file, verify=True, mapped=mapped)
    except ValueError:
        return None


@cache  # to say it once
def _warn_not_kept(folder: Path, cause: str | None) -> None:
    log.warning(
        "No index can be kept in %s (%s), so the data is scanned at every start. Make room there, "
        "or set FEEDLINE_CACHE_DIR to another folder.",
        folder,
        cause,
    )


def _remove(file: Path) -> None:
    with contextlib.suppress(OSError):
        file.unlink()


def _remove_partials(folder: Path) -> None:
    """Those that killed processes left, of any index. A live writer holds its index's lock."""
    for partial in folder.glob("*.partial"):
        lock = Lock(folder / f"{partial.name.partition('.')[0]}.lock")
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(lock.release)
            if lock.acquire():
                stack.callback(_remove, lock.file)
                partial.unlink()


def _save(index: Index, file: Path) -> None:
    # Named apart, since without flock two machines may be writing the same index.
    partial = file.parent / _WRITING / f"{file.name}.{secrets.token_hex(4)}.partial"
    try:
        with partial.open("wb") as stream:
            write_index(index, stream)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def _load(file: Path, verify: bool, mapped: bool = True) -> Index:
    with file.open("rb") as stream:
        mapped = mapped and os.fstat(stream.fileno()).st_size >= MAP_FROM
        data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if mapped else stream.read()
    index = read_index(data, verify)
    index._origin = (file, data[-4:]) if mapped else None
    return index


def write_index(index: Index, stream: BinaryIO) -> None:
    """A line of JSON, then each array at a multiple of 8 bytes, then the CRC-32 of it all."""
    shapes = {name: (array.dtype.str, array.shape) for name, array in index._arrays.items()}
    header = json.dumps([index.facts, shapes]).encode() + b"\n"
    stream.write(header)
    checksum = zlib.crc32(header)
    for array in index._arrays.values():
        for chunk in (bytes(-stream.tell() % 8), array.reshape(-1).view(np.uint8).data):
            stream.write(chunk)
            checksum = zlib.crc32(chunk, checksum)
    stream.write(checksum.to_bytes(4))


def read_index(data: bytes | mmap.mmap, verify: bool = True) -> Index:
    """Its arrays are views of `data`. Raises `ValueError` if that is damaged."""
    if verify and zlib.crc32(memoryview(data)[:-4]).to_bytes(4) != data[-4:]:
        raise ValueError("the checksum is wrong")
    at = data.find(b"\n") + 1
    facts, shapes = json.loads(data[:at])
    index = Index(facts)
    for name, (dtype, shape) in shapes.items():
        at += -at % 8
        index._arrays[name] = np.frombuffer(data, dtype, math.prod(shape), at).reshape(shape)
        at += index[name].nbytes
    return index
