"""Showing and emptying what is kept, while jobs may be using it."""

import contextlib
import math
import time
from pathlib import Path
from typing import NamedTuple

from feedline.storage.disk_cache import space
from feedline.storage.disk_cache.space import Ledger


class Kept(NamedTuple):
    dataset: str
    entries: int
    size: int  #: bytes of the disk
    used: float | None  #: when last, by `time.time`; None while a job is using it


def kept_datasets() -> list[Kept]:
    """The largest first."""
    folders, live = list((space.root() / "data").glob("*")), set[str]()
    with contextlib.suppress(OSError):  # a read-only cache can still be shown
        if folders:
            with Ledger.opened(space.root(), patience=5) as ledger:
                live = ledger.settle() if ledger else live
    found = []
    for folder in folders:
        with contextlib.suppress(FileNotFoundError):  # it has made way meanwhile
            files, size = space.measure(folder)
            name = _name(folder)
            used = None if folder.name in live else folder.stat().st_mtime
            found.append(Kept(name or "(unknown)", files - bool(name), size, used))
    return sorted(found, key=lambda each: -each.size)


def clear() -> None:
    """In turns, between which running jobs can write. Then the ledger is put right."""
    if not (folder := space.root()).exists():
        return
    for dataset in list((folder / "data").glob("*")):
        while True:
            with Ledger.opened(folder) as ledger:
                assert ledger
                if ledger.evict([dataset], math.inf, seconds=0.5):
                    break
            time.sleep(0.01)
    with Ledger.opened(folder) as ledger:
        assert ledger
        if space.GRANT not in ledger.settle():
            ledger.recount()
    for warned in (folder / "locks").glob("*.warned"):
        space.remove(warned)


def _name(folder: Path) -> str:
    with contextlib.suppress(FileNotFoundError):
        return (folder / "name").read_text("utf-8", "replace")
    return ""
