"""Remembering which JPEGs are sound, and their entry points, beyond the end of the job."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from feedline.media import jpeg
from feedline.media.cache import PixelCache
from feedline.media.verdict_files import VerdictFiles
from feedline.order.hashing import key_of

FORMAT = 1  #: raise it when the same bytes could get another verdict or other entry points
SMALLEST = 8000  # bytes; a smaller file is checked as quickly as it is looked up
REOPEN = 10.0  # seconds after which a process sees that the folder was cleared, or has room again
# A disk that takes longer over verdicts than they save is left alone for a while. All in seconds.
ALLOWED, ALLOWED_PER_BYTE, PATIENCE, REST = 1e-4, 3e-9, 0.5, 60.0

_DECODER = key_of(FORMAT, jpeg.TURBO_VERSION, jpeg.OWN_HUFFMAN)


def digest_of(data: bytes) -> int:
    """The key of a verdict. An edited file has another, and a copy has the same."""
    return xxhash.xxh3_128_intdigest(data, _DECODER)


class Verdicts:
    """They are kept in `folder`. What that cannot take goes into `memory`, for this job.

    In each method `size` is the JPEG's, in bytes.
    """

    def __init__(self, folder: Path, memory: PixelCache) -> None:
        self._folder, self._memory = folder, memory
        self._files: VerdictFiles | None = None
        self._process, self._until, self._lost = 0, 0.0, 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Verdicts, (self._folder, self._memory)

    def get(self, digest: int, size: int, is_sound: bool = False) -> bytes | None:
        """A sound file's entry points, which may be none. None if the file should be checked.

        One that `is_sound` is checked only if its entry points can then be kept.
        """
        if size < SMALLEST:
            return b"" if is_sound else None
        memory, files, began = self._memory, self._opened(), time.monotonic()
        if not memory.is_empty and (kept := memory.get(_short(digest))) is not None:
            return kept[1:].tobytes()
        if files:
            is_noted, entries = files.get(digest)
            self._charge(began, size)
            if entries is not None or files.has_room:
                return entries
            is_sound |= is_noted
        return b"" if is_sound and not memory.has_room(size) else None

    def put(self, digest: int, size: int, entries: bytes) -> None:
        if size < SMALLEST:
            return
        files, began = self._opened(), time.monotonic()
        is_kept = files and files.put(digest, entries)
        self._charge(began, size)
        if not is_kept:  # the cache takes no empty array
            self._memory.put(_short(digest), np.frombuffer(b"\0" + entries, np.uint8))

    def _opened(self) -> VerdictFiles | None:
        """A forked process opens them anew, or it would share their offsets."""
        if time.monotonic() > self._until or self._process != os.getpid():
            self._files = VerdictFiles(self._folder)
            self._process, self._until = os.getpid(), time.monotonic() + REOPEN
        return self._files

    def _charge(self, began: float, size: int) -> None:
        took = min(time.monotonic() - began, PATIENCE / 10)  # the process may have been stopped
        self._lost = max(0, self._lost + took - ALLOWED - ALLOWED_PER_BYTE * size)
        if self._lost > PATIENCE:
            self._files, self._until, self._lost = None, time.monotonic() + REST, 0.0


def _short(digest: int) -> int:
    return digest >> 64 or 1
