"""What is known of the storage that some data lies in, and the settings for reading it.

Each opening of data has its own `Storage`, so it sees every archive and object as they are then,
and a loader goes on seeing those versions.
"""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from feedline.storage import urls
from feedline.storage.disk_cache import DiskCache
from feedline.storage.place import Stat

if TYPE_CHECKING:
    from feedline.storage.archives.archive import Archive
    from feedline.storage.members import Members


@dataclass(eq=False)
class Storage:
    disk_cache: DiskCache = field(default_factory=DiskCache)
    #: Seconds for which a passing fault is retried: the loader's `timeout`, if there is a loader.
    timeout: float | None = None
    #: The paths that were opened as datasets, and whether each has `local_copy`.
    datasets: dict[str, bool] = field(default_factory=dict)
    #: By address. None for one that was looked at and is no archive.
    archives: dict[str, "Archive | None"] = field(default_factory=dict)
    listings: dict[str, "Members"] = field(default_factory=dict)  #: of folders in object stores
    objects: dict[str, Stat | None] = field(default_factory=dict)  #: those asked for one by one

    def __getstate__(self) -> Any:
        return self.__dict__, urls.SECRETS  # a spawned worker has not seen the plan's URLs

    def __setstate__(self, state: Any) -> None:
        self.__dict__.update(state[0])
        urls.SECRETS.update(state[1])

    @contextlib.contextmanager
    def in_use(self) -> Iterator["Storage"]:
        token = _CURRENT.set(self)
        try:
            yield self
        finally:
            _CURRENT.reset(token)

    def dataset_of(self, file: str) -> str:
        """The name under which the disk cache keeps the bytes of `file`, and evicts them."""
        return next(self._datasets_of(file), None) or os.path.dirname(file)  # noqa: PTH120

    def is_copied(self, file: str) -> bool:
        """Whether the bytes of this local file or object go through the disk cache."""
        return urls.is_url(file) or any(map(self.datasets.get, self._datasets_of(file)))

    def _datasets_of(self, file: str) -> Iterator[str]:
        return filter(self.datasets.__contains__, with_parents(file))


_CURRENT: ContextVar[Storage | None] = ContextVar("storage", default=None)
_latest = Storage()


def current() -> Storage:
    """The storage in use, or else that of the latest opening, for the sources that it gave."""
    return _CURRENT.get() or _latest


@contextlib.contextmanager
def opening(disk_cache: int | None = None, timeout: float | None = None) -> Iterator[Storage]:
    """Look at storage afresh, unless this is part of another opening. `disk_cache` is in bytes."""
    global _latest
    if storage := _CURRENT.get():
        yield storage
        return
    with Storage(DiskCache(disk_cache), timeout).in_use() as storage:
        yield storage
    datasets, archives = _latest.datasets | storage.datasets, _latest.archives | storage.archives
    _latest = Storage(storage.disk_cache, None, datasets, archives, storage.listings)


def with_parents(address: str) -> Iterator[str]:
    """The address, and then each folder above it."""
    end, separator = len(address), "/" if urls.is_url(address) else os.sep
    while end > 0:
        yield address[:end]
        end = address.rfind(separator, 0, end)
