"""Encoded bytes of remote and unpacked data, on a local disk.

An entry is a file that ends in its checksum. Nothing is evicted by recency: under a shuffle every
record is as likely to come next, so what is there stays until its dataset is out of use.
"""

import contextlib
import logging
import os
import secrets
from collections.abc import Iterator
from typing import Any

import xxhash

from feedline.storage.disk_cache import space
from feedline.storage.disk_cache.account import Account
from feedline.storage.place import Place, name_key
from feedline.system.locks import waiting

log = logging.getLogger("feedline")

_CHECKSUM = 8  # bytes


class DiskCache:
    """`bound` is in bytes: 0 for no cache, None for the default. Making one touches no file.

    An entry's `origin` is the place that its bytes come from. If it is given, then always, and the
    entries of another version of that file make way. No fault of the disk is raised.
    """

    def __init__(self, bound: int | None = None) -> None:
        self.is_on = bound != 0
        self._bound, self._job, self._fault = bound, secrets.token_hex(8), ""
        self._accounts: dict[int, Account] = {}  # by process

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_accounts": {}}

    @property
    def bound(self) -> int:
        """In bytes, with the default worked out. 0 if the cache is off or cannot be used."""
        if self._account.bound is None:
            self.can_fit(0)
        return self._account.bound or 0

    def use(self, dataset: str) -> str:
        """Keep the dataset from making way while this object lives. Gives its folder."""
        account = self._account
        if not (folder := account.folders.get(dataset)):
            folder = account.folders[dataset] = str(account.root / "data" / _name(dataset))
            if self.is_on:
                with self._tolerating():
                    account.mark(folder)
        return folder

    def get(self, dataset: str, key: int, origin: Place | None = None) -> bytes | None:
        return self._read(self._file(dataset, key, origin), key) if self.is_on else None

    def has(self, dataset: str, key: int, origin: Place | None = None) -> bool:
        """Without reading the entry, so `get` may yet find it damaged."""
        return self.is_on and os.access(self._file(dataset, key, origin), os.R_OK)

    def put(self, dataset: str, key: int, data: bytes, origin: Place | None = None) -> bool:
        """Whether it is kept. It replaces other bytes under its key, which came damaged."""
        if not self.is_on:
            return False
        account, file = self._account, self._file(dataset, key, origin)
        with self._tolerating():
            if origin and origin.length >= 0:
                account.drop_other_versions(os.path.dirname(file))  # noqa: PTH120
            if os.access(file, os.R_OK):
                if self._read(file, key) == data:
                    return True
                self._remove(file)
            if not account.spend(cost := space.cost(len(data) + _CHECKSUM)):
                return False
            try:
                taken = self._write(dataset, file, data + _checksum(data, key))
            except OSError as error:
                account.refund(cost)
                if isinstance(error, FileExistsError | FileNotFoundError):
                    return isinstance(error, FileExistsError)  # another process was at work there
                raise
            account.refund(cost - taken)
            return True
        return False

    def drop(self, dataset: str, key: int, origin: Place | None = None) -> None:
        if self.is_on:
            self._remove(self._file(dataset, key, origin))

    def can_fit(self, size: int) -> bool:
        """Whether `size` more bytes can be kept. Datasets that no job uses make way for them."""
        with self._tolerating():
            return self.is_on and self._account.make_room(space.cost(size) + 3 * space.BLOCK)
        return False

    def why_full(self) -> str:
        """For a message, after the words "the disk cache, "."""
        if not self.is_on:
            return "which is turned off"
        if self._fault:
            return f"where nothing more can be kept ({self._fault})"
        return f"which has no room for it within {space.in_words(self.bound)}"

    @contextlib.contextmanager
    def alone(self, key: int) -> Iterator[None]:
        """For work that fills the cache, and that other processes would otherwise do as well."""
        lock = self._account.root / "locks" / f"{key:016x}"
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                lock.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(waiting(lock))
                stack.callback(space.remove, lock)
            yield

    @property
    def _account(self) -> Account:
        process = os.getpid()
        return self._accounts.get(process) or self._accounts.setdefault(
            process, Account(space.root(), self._bound)
        )

    def _file(self, dataset: str, key: int, origin: Place | None) -> str:
        folder = self.use(dataset)
        if origin and origin.length >= 0:
            return f"{folder}/{_name(origin.file)}/{_name(origin.version)}/{key:016x}"
        name = _name(origin.file) if origin else f"{key:016x}"  # a new version takes the old's name
        return f"{folder}/{name[-2]}/{name}"

    def _read(self, file: str, key: int) -> bytes | None:
        """What fails its checksum may still be being written, so only `put` replaces it."""
        try:
            descriptor = os.open(file, os.O_RDONLY | space.BINARY)
            try:
                size = os.fstat(descriptor).st_size
                whole = os.read(descriptor, size)
                while len(whole) < size and (more := os.read(descriptor, size - len(whole))):
                    whole += more
            finally:
                os.close(descriptor)
        except OSError:
            return None
        data = whole[:-_CHECKSUM]
        return data if _checksum(data, key) == whole[-_CHECKSUM:] else None

    def _write(self, dataset: str, file: str, whole: bytes) -> int:
        """The bytes that it costs. What a kill leaves of an entry fails its checksum."""
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | space.BINARY
        try:
            descriptor = os.open(file, flags, 0o666)
        except FileNotFoundError:
            self._account.make_folders(dataset, os.path.dirname(file))  # noqa: PTH120
            descriptor = os.open(file, flags, 0o666)
        try:
            try:
                left = memoryview(whole)
                while left:
                    left = left[os.write(descriptor, left) :]
                return space.taken(os.fstat(descriptor)) + space.NAME
            finally:
                os.close(descriptor)
        except OSError:
            space.remove(file)
            raise

    def _remove(self, file: str) -> None:
        with contextlib.suppress(OSError):
            self._account.give_back(space.remove(file))

    @contextlib.contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._account.pause()
            was_told, self._fault = bool(self._fault), error.strerror or str(error)
            if not was_told and self._account.is_first_to_warn(self._job):
                log.warning(
                    "Nothing more can be kept in the disk cache %s (%s), so reads go on without "
                    "it. Make room there, or set FEEDLINE_CACHE_DIR to another folder.",
                    self._account.root,
                    self._fault,
                )


def _name(text: str) -> str:
    return f"{name_key(text):016x}"


def _checksum(data: bytes, key: int) -> bytes:
    return xxhash.xxh3_64_digest(data, key)
