"""A source's stored index, which holds while all that it was made from is unchanged."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from feedline.order.hashing import key_of
from feedline.storage import tree
from feedline.storage.concurrency import concurrently
from feedline.storage.index import Index, kept_index
from feedline.storage.place import SETTLED


class Watch:
    """Collects what an index depends on. Call it on a path just before reading it.

    Watching a folder covers the names in it, but not their contents. A path need not exist.
    """

    def __init__(self) -> None:
        self.stamps: dict[str, tuple[int, float]] = {}
        self._began = time.time()

    def __call__(self, path: str | Path) -> None:
        if str(path) not in self.stamps:
            self.stamps[str(path)] = _stamp(str(path))

    def settled(self) -> bool:
        """Whether any further edit would show, because nothing was edited around the scan."""
        first, last = self._began - SETTLED, time.time() + SETTLED
        return not any(first <= modified <= last for _, modified in self.stamps.values())


def stored_index(identity: Iterable[object], scan: Callable[[Watch], Index]) -> Index:
    """The result of `scan`, from the user's cache folder if what it watched is unchanged.

    `identity` must tell this index from all others: the layout, the absolute path and options.
    """

    def make() -> tuple[Index, bool]:
        index = scan(watch := Watch())
        index.add("watched", list(watch.stamps))
        index.add("watched.stamps", np.array([key for key, _ in watch.stamps.values()], np.uint64))
        return index, watch.settled()

    return kept_index(identity, make, _is_current)


def _is_current(index: Index) -> bool:
    stamps = concurrently(_stamp, index.strings("watched"))
    stored = index["watched.stamps"].tolist()
    return all(now == then for (now, _), then in zip(stamps, stored, strict=True))


def _stamp(path: str) -> tuple[int, float]:
    """What changes when the file or folder does, and the time of its last change."""
    found = tree.versioned(path)
    return (key_of(found.version), found.modified) if found else (0, 0)
