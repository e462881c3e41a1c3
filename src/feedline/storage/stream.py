"""A range of a file or an object as a seekable stream, for libraries that parse one."""

import io
from functools import partial
from typing import Any

from feedline.storage.place import Place
from feedline.storage.ranges import read_origin, read_place
from feedline.storage.retrying import retrying
from feedline.storage.state import current

BLOCK = 1 << 20  # bytes


class RangeStream(io.RawIOBase):
    """Of a plain `place` with a length. Reads are retried.

    With a `block` size it reads whole blocks through the disk cache, and holds the latest.
    Without, each read is one request for just those bytes, past the cache.
    """

    def __init__(self, place: Place, block: int | None = BLOCK) -> None:
        self._place, self._block, self._storage = place, block, current()
        self._at, self._start, self._data = 0, 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._place.length)[whence])
        return self._at

    def readinto(self, buffer: Any) -> int:
        out, done = memoryview(buffer).cast("B"), 0
        while (wanted := min(len(out) - done, self._place.length - self._at)) > 0:
            if not 0 <= self._at - self._start < len(self._data):
                with self._storage.in_use():
                    retrying(partial(self._fetch, wanted), self._place.file)
            if not (chunk := memoryview(self._data)[self._at - self._start :][:wanted]):
                break
            out[done : done + len(chunk)] = chunk
            done, self._at = done + len(chunk), self._at + len(chunk)
        return done

    def _fetch(self, wanted: int, name: str) -> None:
        if self._block is None:
            self._start, self._data = self._at, read_origin(self._place.part(self._at, wanted))[0]
            return
        start = self._at - self._at % self._block
        part = self._place.part(start, min(self._block, self._place.length - start))
        self._start, self._data = start, read_place(part, name).data
