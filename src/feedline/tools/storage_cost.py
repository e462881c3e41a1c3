"""What an epoch asks of storage, and how fast storage answers."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from statistics import median

from feedline.errors import FeedlineError
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.order.stream import Draw
from feedline.order.timeline import Span
from feedline.storage import tree
from feedline.storage.concurrency import WaitMeter, concurrently
from feedline.storage.disk_cache.space import in_words
from feedline.storage.files import read_bytes
from feedline.storage.urls import is_url
from feedline.system.seeding import own_generators

SAMPLES = 512  # that are read, at most
THREADS = 64  # as for one worker


@dataclass
class StorageCost:
    """Estimated from the first samples of a stage. A transform that may take partners counts as
    taking them."""

    requests: int  #: or opened files, in an epoch that no cache serves
    bytes: int
    rate: float  #: samples a second, reading many at once, with the disk cache as it is
    waits: bool  #: whether a usual read has to, as none from memory does
    is_remote: bool
    disk_cache: int | None  #: its bound, if the data goes through it

    @property
    def summary(self) -> str:
        noun = "requests" if self.is_remote else "reads"
        text = f"An epoch takes about {self.requests:,} {noun} and {in_words(self.bytes)}."
        if self.disk_cache is None:
            return text
        if not self.disk_cache:
            return f"{text} The disk cache is off."
        return f"{text} What the disk cache keeps (up to {in_words(self.disk_cache)}) is read once."

    def verdict(self, needed: float, what: str) -> str:
        """Whether storage keeps up with `what`, which takes `needed` samples a second."""
        if not self.waits:
            return "Storage is not the limit: reads do not have to wait."
        rates = f"it gives {self.rate:,.0f} samples/s, and {what} takes {needed:,.0f}"
        if self.rate >= needed:
            return f"Storage is not the limit: {rates}."
        cure = (
            "`local_copy: true` on the source keeps its files on this machine's disk"
            if self.disk_cache is None
            else "Later epochs gain if --disk-cache can hold the data"
        )
        return f"Storage is the limit: {rates}. {cure}."


def storage_cost(builder: PlanBatchBuilder, span: Span, seconds: float) -> StorageCost | None:
    """Reads for up to about `seconds`. None if no file is read whole, as videos are not."""
    storage, per_epoch = builder.data.storage, span.epoch_steps * span.batch_size
    with storage.in_use(), own_generators():
        draws = list(islice(_draws(builder, span), min(SAMPLES, per_epoch)))
        samples = [set(files) for files in builder.files(span.first_step, draws)]
        files = list(chain.from_iterable(samples))
        began, sizes, waits = time.perf_counter(), [], []
        for size, waited in concurrently(_read, files, THREADS):
            sizes.append(size)
            waits.append(waited)
            if time.perf_counter() - began > seconds:
                break
        spent = time.perf_counter() - began
        holders = {tree.locate(file).file for file, size in zip(files, sizes, strict=False) if size}
        if not holders:
            return None
        per_sample = len(files) / len(samples)
        return StorageCost(
            requests=round(per_sample * per_epoch),
            bytes=round(per_sample * per_epoch * sum(sizes) / len(sizes)),
            rate=len(sizes) / per_sample / spent,
            waits=median(waits) > WaitMeter.USUAL,
            is_remote=any(map(is_url, holders)),
            disk_cache=storage.disk_cache.bound if any(map(storage.is_copied, holders)) else None,
        )


def _draws(builder: PlanBatchBuilder, span: Span) -> Iterator[Draw]:
    for step in range(span.first_step, span.first_step + (span.steps or 1)):
        yield from builder.stream.draws(step)


def _read(file: str) -> tuple[int, float]:
    """Its size, and the seconds spent waiting for it."""
    began, size = time.perf_counter() - time.thread_time(), 0
    with contextlib.suppress(FeedlineError):  # `check` reports it, and a run would
        size = len(read_bytes(file))
    return size, time.perf_counter() - time.thread_time() - began
