"""Getting one rank's batches made, checked for bad records and moved to the device."""

import logging
import os
import time
from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import torch

from feedline.errors import FeedlineError, ReadError
from feedline.loader.building.builder import BadRecord, BatchBuilder, BatchResult, LocalBuffer
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.building.sample import too_many_bad
from feedline.loader.opening.backends import warn_if_slow
from feedline.loader.workers.place import Place
from feedline.loader.workers.pool import WorkerPool
from feedline.loader.workers.store import shared_store
from feedline.loader.workers.transfer import Transfer
from feedline.media.picture import MediaStore
from feedline.order.stream import Draw, TrainingStream
from feedline.sources.user_dataset import unused_message
from feedline.storage.read_ahead import ReadAhead
from feedline.storage.retrying import outlasting_outages

log = logging.getLogger("feedline")

#: Seconds. A batch that failed so long before it was asked for is tried again.
STALE = 5.0
SAMPLES_AHEAD = 192  #: whose files each worker reads early, where storage is slow
_MOST_STEPS_AHEAD = 64


class Prefetcher:
    """Holds all that a loader has to close. Each part is started when it is first needed."""

    def __init__(
        self,
        builder: BatchBuilder,
        place: Place,
        *,
        cache_bytes: int | None,
        prefetch: int,
        timeout: float,
        device: torch.device | None,
    ) -> None:
        self.pool: WorkerPool | None = None
        self._builder, self._place, self._device = builder, place, device
        self._cache_bytes, self._prefetch, self._timeout = cache_bytes, prefetch, timeout
        self._ahead: ReadAhead | None = None  # for batches that are made in this process
        self._transfer: Transfer | None = None
        self._bad: dict[int, set[int]] = {}  # records by source
        self._unused: set[tuple[int, str]] = set()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_ahead": None}

    def ids(self, step: int) -> list[str]:
        return self._ready().ids(step, self._draws(step))

    def make(self, step: int, coming: Sequence[int] = ()) -> BatchResult:
        """In this process, here and now. The `coming` steps may be read ahead."""
        if self._ahead is None or self._ahead.process != os.getpid():
            self._ahead = self._builder.read_ahead(self._place.rank, self._place.world_size, 1)
        self._ahead.expect([step, *coming])
        with outlasting_outages():
            result = self._ready().make(step, self._draws(step), LocalBuffer(), self._ahead)
        return self._deliver(result)

    def fetch(self, step: int, upcoming: Iterable[int]) -> BatchResult:
        """From the workers, if there are any, which go on with the first of `upcoming`."""
        workers = self._place.workers
        if not workers:
            return self.make(step, list(islice(upcoming, self._steps_ahead(step))))
        further = self._steps_ahead(step) if self.pool and self.pool.reads_ahead else 0
        ahead, asked = list(islice(upcoming, workers * (self._prefetch + further))), time.time()
        try:
            result = self._from_workers(step, ahead)
        except ReadError as error:
            if error.time > asked - STALE:
                raise
            result = self._from_workers(step, ahead)
        return self._deliver(result)

    def close(self) -> None:
        if self._transfer:
            self._transfer.close()
        if self.pool:
            self.pool.close()
        self.pool = self._transfer = self._ahead = None
        if isinstance(self._builder, PlanBatchBuilder):
            self._builder.store = MediaStore()

    def sampled_bad_ids(self) -> set[str]:
        """The bad records that this rank has met, among those whose sizes a state holds."""
        builder = self._builder
        sampled = builder.file_sizes if isinstance(builder, PlanBatchBuilder) else []
        return {
            builder.id(source, record)
            for source, sizes in enumerate(sampled)
            for record in self._bad.get(source, set()).intersection(sizes.records)
        }

    def _from_workers(self, step: int, ahead: list[int]) -> BatchResult:
        try:
            if self.pool is None:
                depth = self._place.workers * self._prefetch
                self.pool = WorkerPool(self._ready(), *self._place, depth, self._timeout)
            return self.pool.get(step, ahead)
        except BaseException:  # an interrupt may have cut a message in two
            self.close()
            raise

    def _steps_ahead(self, step: int) -> int:
        """That each process reads before it makes them."""
        batch_size = self._builder.stream.timeline.span(step).batch_size
        return min(-(-SAMPLES_AHEAD * self._place.world_size // batch_size), _MOST_STEPS_AHEAD)

    def _draws(self, step: int) -> list[Draw]:
        return self._builder.stream.draws(step, self._place.rank, self._place.world_size)

    def _ready(self) -> BatchBuilder:
        """The builder, attached to the machine's cache."""
        if isinstance(self._builder, PlanBatchBuilder) and self._builder.store.verified is None:
            self._builder.store = shared_store(self._cache_bytes)
            if self._place.rank == 0:
                warn_if_slow()
        return self._builder

    def _deliver(self, result: BatchResult) -> BatchResult:
        for bad in result.bad:
            self._report(bad)
        if unused := [each for each in result.unused if each not in self._unused]:
            self._unused.update(unused)
            for source, keys in groupby(unused, itemgetter(0)):
                message = unused_message(key for _, key in keys)
                log.warning("Source %s: %s", self._builder.sources[source].name, message)
        if self._device is None or result.batch is None:
            return result
        self._transfer = self._transfer or Transfer(self._device)
        if self.pool and self.pool.slot_pool:
            self._transfer.pin(self.pool.slot_pool.block)
        return result._replace(batch=self._transfer(result.batch))

    def _report(self, bad: BadRecord) -> None:
        training = isinstance(self._builder.stream, TrainingStream)
        known = self._bad.setdefault(bad.source, set())
        if bad.record not in known:
            known.add(bad.record)
            fate = "another record takes its place" if training else "it is skipped"
            log.warning("Bad record %s; %s.", bad.message, fate)
        source = self._builder.sources[bad.source]
        if training and too_many_bad(len(known), source.length):
            raise FeedlineError(
                f"{len(known)} of the {source.length:,} records of {source.name} could not be "
                f"decoded so far, the latest being {bad.message}. `feedline check` lists them all."
            )
