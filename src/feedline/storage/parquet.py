"""Files that are values in a column of Parquet. pyarrow does all the parsing."""

import contextlib
import io
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import xxhash

from feedline.errors import BadRecordError, FeedlineError, first_line
from feedline.storage.files import open_file
from feedline.storage.place import Place, PlacedFile
from feedline.storage.ranges import is_afresh
from feedline.storage.state import current

PACKED = -1  #: the offset of a value that does not lie in the file as it is
_BATCH = 64  # values that are copied out of a row group at a time
_AT_ONCE = 4  # row groups that one process unpacks


class NotParquetError(FeedlineError):
    """The file, or a part of it, cannot be parsed."""


class Value(NamedTuple):
    """Where one row's value is."""

    group: int
    offset: int  #: in the file, or `PACKED`
    size: int  #: 0 for a null


class _Tapped(io.RawIOBase):
    """Holds on to the longest read, which is a row group's column: pyarrow reads one at once."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.start, self.longest = stream, 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def read(self, size: int | None = -1) -> bytes:
        start, data = self._stream.tell(), self._stream.read(-1 if size is None else size)
        if len(data) > len(self.longest):
            self.start, self.longest = start, data
        return data


class ParquetFile:
    """Made by `open_parquet`. It uses none of pyarrow's threads, so the process may fork."""

    def __init__(self, library: Any, stream: BinaryIO) -> None:
        self._stream = _Tapped(stream)
        self._file = library.ParquetFile(
            self._stream, pre_buffer=False, page_checksum_verification=True
        )
        self.schema, self.metadata = self._file.schema_arrow, self._file.metadata
        #: The paths of the columns as they are stored, such as `image.bytes`.
        self.leaves: list[str] = [column.path for column in self._file.schema]

    def batches(self, columns: list[str], groups: range, rows: int = 1 << 12) -> Iterator[Any]:
        return self._file.iter_batches(rows, list(groups), columns, use_threads=False)

    def chunk(self, leaf: str, group: int) -> Any:
        """The metadata of one of the `leaves` in one row group."""
        return self.metadata.row_group(group).column(self.leaves.index(leaf))

    def contents(self, leaf: str, group: int) -> Iterator[bytes]:
        """Empty for a null."""
        for batch in self.batches([leaf], range(group, group + 1), _BATCH):
            for value in batch.column(0).to_pylist():
                yield (value["bytes"] if isinstance(value, dict) else value) or b""

    def values(self, leaf: str) -> Iterator[Value]:
        """For every row. This reads the whole column."""
        for group in range(self.metadata.num_row_groups):
            is_plain = self.chunk(leaf, group).compression == "UNCOMPRESSED"
            self._stream.longest, end, seen = b"", 0, dict[int, int]()
            for data in self.contents(leaf, group):
                at = PACKED
                if data and is_plain:
                    # A dictionary page has a repeated value only once.
                    if (key := xxhash.xxh3_128_intdigest(data)) not in seen:
                        seen[key] = _find(data, self._stream.longest, end)
                        end = max(end, seen[key] + len(data))
                    at = PACKED if seen[key] < 0 else self._stream.start + seen[key]
                yield Value(group, at, len(data))


def _find(value: bytes, chunk: bytes, start: int) -> int:
    """As `chunk.find`, which is slow to begin for a long value."""
    at = chunk.find(value[:32], start)
    return at if at < 0 or chunk.startswith(value, at) else chunk.find(value, at)


@contextlib.contextmanager
def open_parquet(file: str) -> Iterator[ParquetFile]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise FeedlineError(
            f"{file} is Parquet, which needs the extra feedline[parquet]: pip install pyarrow"
        ) from error
    with open_file(file, block=None) as stream:
        try:
            yield ParquetFile(pyarrow.parquet, stream)
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            if getattr(error, "errno", None):  # the disk's, and so perhaps a passing one
                raise
            raise NotParquetError(
                f"{file} cannot be read as Parquet ({first_line(error)}). If it was cut short or "
                "damaged, copy it again."
            ) from error


@dataclass(eq=False)
class RowGroup:
    """The `Packing` of a value that can be had only by unpacking all those of its row group.

    They go to the disk cache together. The latest group stays in memory, for reads in order.
    """

    file: PlacedFile  #: the whole of the Parquet file
    leaf: str
    group: int
    first: int  #: the number of the group's first row
    size: int

    def place(self, row: int) -> Place:
        """No range holds the value. The length, which no range has, makes the key its own."""
        whole = self.file.place
        mark = xxhash.xxh3_64_intdigest(f"{self.leaf}\0{whole.offset}".encode())
        return Place(whole.file, whole.version, row, -2 - mark, self)

    def verbatim(self, place: Place) -> None:
        return None

    def read(self, place: Place, name: str) -> bytes:
        storage, own, origin = current(), self.place(self.first).key, self.file.place.origin
        cache, dataset = storage.disk_cache, storage.dataset_of(place.file)

        def kept() -> bytes | None:
            if is_afresh():
                return None
            values = _latest.get(own)
            return (
                values[place.offset - self.first]
                if values
                else cache.get(dataset, place.key, origin)
            )

        if data := kept():
            return data
        # Threads that read ahead want rows of one group at once. A forked child has its own locks.
        lock = _locks.setdefault((os.getpid(), (own >> 1) % _AT_ONCE), threading.Lock())
        with lock, cache.alone(own) if cache.is_on else contextlib.nullcontext():
            if data := kept():
                return data
            values = self._unpacked(name)
            _latest.clear()
            _latest[own] = values
            for row, data in enumerate(values, self.first):
                if data:
                    cache.put(dataset, self.place(row).key, data, origin)
            return values[place.offset - self.first]

    def _unpacked(self, name: str) -> list[bytes]:
        try:
            with open_parquet(self.file) as parquet:
                return list(parquet.contents(self.leaf, self.group))
        except NotParquetError as error:
            reason = f"its row group cannot be unpacked ({first_line(error.__cause__ or error)})"
            raise BadRecordError(name, reason) from error


_locks: dict[tuple[int, int], threading.Lock] = {}
_latest: dict[int, list[bytes]] = {}
