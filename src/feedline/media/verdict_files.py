"""The two files in the cache folder that say which JPEGs are sound, for every job of a user.

    verdicts/table     buckets of slots, each a key and where its record lies in `entries`
    verdicts/entries   records, each a JPEG's entry points and their checksum

The table is a series of levels, each four times the one before. A key goes into the first level
whose bucket has a free slot, so the table holds any number and nothing is ever moved.

Nobody takes a lock. A kill, a full disk or two writers at once can tear or lose a slot or a record.
A torn slot matches no key and a torn record fails its checksum, so the JPEG is only checked again.
"""

import contextlib
import os
import shutil
import struct
import time
import weakref
from itertools import count
from pathlib import Path

import xxhash

from feedline.storage.disk_cache.space import spare
from feedline.system.machine import cache_folder

MOST_BYTES = 4 * 10**9  # of entry points, and at most a tenth of the free space
STALE = 7 * 24 * 3600  # seconds after which a full `entries` begins anew, for other datasets
FIRST_BUCKETS = 4096
_BUCKET, _SLOT = struct.Struct("<32Q"), struct.Struct("<2Q")
_CHECKSUM, _SIZE_BITS = 8, 24


def root() -> Path:
    return cache_folder().absolute() / "verdicts"


class VerdictFiles:
    """One process's opening of the files. Keys have 128 bits. No fault of the disk is raised."""

    def __init__(self, folder: Path) -> None:
        self._table = self._entries = -1
        self._bound = self._size = 0  # of `entries`; no bound for files that cannot be written
        try:
            self._open_to_write(folder)
        except OSError:
            with contextlib.suppress(OSError):
                self._open(folder, os.O_RDONLY)

    @property
    def has_room(self) -> bool:
        """For entry points."""
        return self._size < self._bound

    def get(self, key: int) -> tuple[bool, bytes | None]:
        """Whether the key is there, and its entry points unless they are lost."""
        where = None
        try:
            if where := self._find(key)[1]:
                record = os.pread(self._entries, where % (1 << _SIZE_BITS), where >> _SIZE_BITS)
                if _checksum(entries := record[:-_CHECKSUM], key) == record[-_CHECKSUM:]:
                    return True, entries
        except OSError:
            pass
        return where is not None, None

    def put(self, key: int, entries: bytes) -> bool:
        """Whether the entry points are kept as well as the key."""
        if not self._bound:
            return False
        where, record = 0, entries + _checksum(entries, key)
        try:
            if self.has_room and os.write(self._entries, record) == len(record):
                self._size = os.lseek(self._entries, 0, os.SEEK_CUR)
                where = max(0, self._size - len(record)) << _SIZE_BITS | len(record)
            os.pwrite(self._table, _SLOT.pack(_name(key), where), self._find(key)[0])
        except OSError:
            self._bound = 0
            return False
        return bool(where)

    def _find(self, key: int) -> tuple[int, int | None]:
        """The offset of the key's slot and its value, or of a free slot and None."""
        name, first = _name(key), 0
        for level in count():
            buckets = FIRST_BUCKETS << 2 * level
            at = (first + key % buckets) * _BUCKET.size
            words = _BUCKET.unpack(
                os.pread(self._table, _BUCKET.size, at).ljust(_BUCKET.size, b"\0")
            )
            names = words[::2]
            if name in names:
                return at + names.index(name) * _SLOT.size, words[2 * names.index(name) + 1]
            if 0 in names:
                break
            first += buckets
        return at + names.index(0) * _SLOT.size, None

    def _open_to_write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._open(folder, os.O_RDWR | os.O_CREAT)
        found = os.fstat(self._entries)
        bound = min(MOST_BYTES, (shutil.disk_usage(folder).free + found.st_size) // 10)
        if found.st_size >= max(1, bound) and time.time() - found.st_mtime > STALE:
            os.ftruncate(self._entries, 0)
        self._size = os.fstat(self._entries).st_size
        self._bound = bound if spare(folder) > 0 else 0

    def _open(self, folder: Path, flags: int) -> None:
        self._table = os.open(folder / "table", flags, 0o666)
        weakref.finalize(self, os.close, self._table)
        self._entries = os.open(folder / "entries", flags | os.O_APPEND, 0o666)
        weakref.finalize(self, os.close, self._entries)


def _name(key: int) -> int:
    """What a slot holds of the key. The other half chooses the bucket."""
    return key >> 64 or 1


def _checksum(entries: bytes, key: int) -> bytes:
    return xxhash.xxh3_64_digest(entries, _name(key))
