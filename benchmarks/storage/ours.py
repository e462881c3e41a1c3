"""feedline's side."""

import shutil
import time
from itertools import islice
from typing import Any

import feedline as fl
from benchmarks import feeds
from benchmarks.data import photos
from benchmarks.storage.measuring import BATCH, measure
from benchmarks.timing import WORKERS, Feed
from feedline.media import verdict_files

STAGE = feeds.STAGES["classify"]


class Paths:
    """A user's dataset whose items hold paths."""

    def __init__(self, root: str) -> None:
        files = photos(root)
        self.classes = sorted({file.parent.name for file in files})
        self.items = [(str(file), self.classes.index(file.parent.name)) for file in files]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> tuple[str, int]:
        return self.items[index]


def loader_of(source: dict[str, Any], **options: Any) -> fl.Loader:
    plan = fl.Plan(
        task="classify",
        batch_size=BATCH,
        train=[source | {"name": "photos", "repeat": 10_000}],
        stages=[{"steps": 10**7, **STAGE}],
    )
    return fl.Loader(plan, **{"workers": WORKERS, "cache": 0, "disk_cache": 0} | options)


def passes(source: dict[str, Any], samples: list[int], **options: Any) -> list[dict[str, float]]:
    """Of one new loader: its figures for each number of `samples` in turn."""
    shutil.rmtree(verdict_files.root(), ignore_errors=True)  # of the turns before
    with loader_of(source, **options) as loader:
        feed = feeds.feed_of(feeds.batches(loader), "classify")
        return [measure(feed, each, WORKERS) for each in samples]


def later_passes(source: dict[str, Any], samples: int) -> Feed:
    """From when the first pass, of this many `samples`, is over."""
    with loader_of(source) as loader:
        feed = feeds.feed_of(feeds.batches(loader), "classify")
        yield from islice(feed, samples // BATCH + 1, None)


def imports(source: dict[str, Any]) -> None:
    """A first batch of other data, so that nothing is left to import."""
    with loader_of(source, workers=0) as loader:
        next(iter(loader))


def opening(source: dict[str, Any], **options: Any) -> float:
    start = time.perf_counter()
    with loader_of(source, **options):
        return time.perf_counter() - start


def resuming(source: dict[str, Any], step: int) -> float:
    """Seconds to the first batch."""
    start = time.perf_counter()
    with loader_of(source) as loader:
        loader.step = step
        next(iter(loader))
        return time.perf_counter() - start


def ids(source: dict[str, Any], step: int, steps: int) -> list[list[str]]:
    with loader_of(source) as loader:
        return [loader.ids(each) for each in range(step, step + steps)]
