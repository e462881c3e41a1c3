"""Reading through a large range once, from its start to its end."""

import contextlib
from collections.abc import Callable, Generator
from typing import BinaryIO

from feedline.storage.concurrency import DISK_RATE, Stopwatch, WaitMeter, on_threads
from feedline.storage.place import Place
from feedline.storage.ranges import read_origin
from feedline.storage.retrying import retrying
from feedline.storage.urls import is_url

RANGE = 4 << 20  # bytes in one request
THREADS = 8  # each has up to two ranges in memory

Advance = Callable[[int], None]  #: is told of the bytes gone through since its last call


def read_range(place: Place, offset: int, length: int) -> bytes:
    """Part of `place`, with retries and past the disk cache."""
    part = place.part(offset, max(0, min(length, place.length - offset)))
    if not part.length:
        return b""
    if packing := part.packing:
        return retrying(lambda name: packing.read(part, name), part.file)
    return retrying(lambda _: read_origin(part)[0], part.file)


class Forward:
    """Reads from consecutive blocks. No read may begin before the previous one did."""

    def __init__(self, blocks: Generator[bytes, None, None], start: int = 0) -> None:
        self._blocks, self._start, self._data = blocks, start, b""

    def read(self, offset: int, length: int) -> bytes:
        """Fewer bytes only at the end."""
        at = offset - self._start
        if at + length <= len(self._data):
            return self._data[at : at + length]
        parts = [self._data[at:]]
        start, end = offset, self._start + len(self._data)
        while end < offset + length and (block := next(self._blocks, b"")):
            if end + len(block) > offset:
                parts.append(block[max(0, offset - end) :])
            end += len(block)
        self._start, self._data = min(start, end), b"".join(parts)
        return self._data[:length]

    def close(self) -> None:
        self._blocks.close()


class Scan:
    """Forward reads of `place`. A fast disk is asked for just those bytes, through one open file.
    A server, or a disk that makes them wait, is asked for large ranges ahead of them."""

    def __init__(self, place: Place, threads: int = THREADS, advance: Advance | None = None):
        self._place, self._threads, self._advance = place, threads, advance
        self._file: BinaryIO | None = None
        self._ranges: Forward | None = None
        self._meter, self._told, self._reached = WaitMeter(), 0, 0
        if not (is_url(place.file) or place.packing):
            with contextlib.suppress(OSError):  # the ranges retry, and report
                self._file = open(place.file, "rb")  # noqa: SIM115

    def read(self, offset: int, length: int) -> bytes:
        length = max(0, min(length, self._place.length - offset))
        if self._advance and offset - self._told > RANGE:
            self._advance(offset - self._told)
            self._told = offset
        if self._file and (data := self._read_file(self._file, offset, length)) is not None:
            return data
        if not self._ranges or offset - self._reached > (2 * self._threads + 1) * RANGE:
            self.close()  # what lies between is not wanted, and has not been asked for yet
            self._ranges = Forward(self._from(offset), offset)
        self._reached = offset + length
        return self._ranges.read(offset, length)

    def confirm(self) -> None:
        """Raises `ReplacedError` unless all that was read is of the place's version."""
        if self._file:
            read_range(self._place, 0, 1)

    def close(self) -> None:
        for each in (self._file, self._ranges):
            if each:
                each.close()
        self._file = self._ranges = None

    def _read_file(self, file: BinaryIO, offset: int, length: int) -> bytes | None:
        with contextlib.suppress(OSError):
            stopwatch = Stopwatch()
            file.seek(self._place.offset + offset)
            data = file.read(length)
            waited = stopwatch.seconds() - length / DISK_RATE
            if len(data) == length and not self._meter.is_slow(waited):
                return data
        return None

    def _from(self, offset: int) -> Generator[bytes, None, None]:
        place = self._place
        starts = range(offset, place.length, RANGE)
        if place.packing or len(starts) == 1:
            yield from (read_range(place, start, RANGE) for start in starts)
        else:
            yield from on_threads(lambda at: read_range(place, at, RANGE), starts, self._threads)
