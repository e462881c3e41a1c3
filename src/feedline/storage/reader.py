"""The reads of one batch: each file once for a sample, and none for a file that is in memory."""

import contextlib
import time
from collections.abc import Iterator
from contextvars import Context, ContextVar, copy_context
from functools import partial
from typing import TYPE_CHECKING

from feedline.errors import BadRecordError
from feedline.storage.concurrency import Stopwatch
from feedline.storage.place import ReplacedError, name_key
from feedline.storage.ranges import Contents, afresh, read_place
from feedline.storage.retrying import retrying
from feedline.storage.state import Storage
from feedline.storage.tree import locate
from feedline.storage.urls import is_url
from feedline.system.table import SharedTable

if TYPE_CHECKING:
    from feedline.storage.read_ahead import ReadAhead

_KEPT = 1  # the bit that a key leaves free
_READER: ContextVar["Reader | None"] = ContextVar("reader", default=None)


class ReadAgainError(Exception):
    """A file's bytes are not what the sample began with, so it has to begin again."""


class Reader:
    """`keys` has the key of each file that the job has read, under its name's hash with `salt`.

    So a loose file's version is that of its first read in a job, or of any later one.
    """

    def __init__(
        self, storage: Storage, keys: SharedTable | None, salt: int, ahead: "ReadAhead | None"
    ) -> None:
        self._storage, self._keys, self._salt, self._ahead = storage, keys, salt, ahead
        self._held: dict[str, Contents] = {}  # for the current sample
        self._known: dict[str, int] = {}  # the keys that it has gone by
        self._confirmed: set[str] = set()

    @contextlib.contextmanager
    def in_use(self) -> Iterator["Reader"]:
        token = _READER.set(self)
        try:
            with self._storage.in_use():
                yield self
        finally:
            _READER.reset(token)

    def begin_sample(self, position: int) -> None:
        """`position` is in the batch."""
        self._held.clear()
        self._known.clear()
        self._confirmed.clear()
        if self._ahead:
            self._ahead.reach(position, self)

    def read(self, file: str) -> Contents:
        if contents := self._held.get(file):
            return contents
        known, asked = self.known_key(file), time.monotonic()
        if known and self._ahead and self._ahead.is_on and self._stored(file) & _KEPT:
            self._ahead.note_miss()
        if not (contents := self._ahead.take(file) if self._ahead else None):
            stopwatch = Stopwatch()
            contents = retrying(partial(fetch, known=known), file, asked)
            if self._ahead:
                self._ahead.note_wait(stopwatch.seconds(), len(contents.data), is_url(file))
        self._held[file] = contents
        self.note_key(file, contents.key)
        if known and known != contents.key:
            raise ReplacedError(file) if is_url(file) else ReadAgainError
        return contents

    def known_key(self, file: str) -> int:
        """0 if it takes a read to know."""
        if not (key := self._known.get(file)):
            key = self._known[file] = self._stored(file) & ~_KEPT
        return key

    def note_key(self, file: str, key: int) -> None:
        self._known[file] = key & ~_KEPT
        if self._keys:
            self._keys.put(name_key(file, self._salt), key)

    def note_kept(self, file: str) -> None:
        if self._ahead and self._ahead.is_on and (key := self._stored(file)) and not key & _KEPT:
            self.note_key(file, key | _KEPT)

    def foreseen(self, file: str, kept_too: bool = False) -> partial[Contents] | None:
        """The read that the file will need, unless it is in memory."""
        key = self._stored(file)
        return None if key & _KEPT and not kept_too else partial(fetch, known=key & ~_KEPT)

    def confirm(self) -> None:
        """Fetch afresh what the sample has from a server or the disk cache, and compare."""
        for file in self._held.keys() - self._confirmed:
            self._confirmed.add(file)
            place = locate(file)
            if place.packing or self._storage.is_copied(place.file):
                before = self._held[file]
                with afresh():
                    self._held[file] = retrying(fetch, file)
                if self._held[file] != before:
                    if self._ahead:
                        self._ahead.discard(file)
                    raise ReadAgainError

    def _stored(self, file: str) -> int:
        return self._keys.get(name_key(file, self._salt)) if self._keys else 0


def current_reader() -> Reader | None:
    return _READER.get()


def context_without_reader() -> Context:
    """For a thread that reads ahead. Holding the reader, it would keep itself from ever ending."""
    context = copy_context()
    context.run(_READER.set, None)
    return context


def fetch(file: str, known: int = 0) -> Contents:
    """One try at the whole of a file. `known` is as for `read_place`."""
    place = locate(file)
    try:
        return read_place(place, file, known)
    except BadRecordError:  # it could not be unpacked, perhaps from damage on the way
        with afresh():
            return read_place(place, file, known)
