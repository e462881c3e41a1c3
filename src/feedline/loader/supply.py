"""Getting one rank's batches made, checked for bad records and moved to the device."""

import logging
import time
from collections.abc import Iterable
from itertools import islice

import torch

from feedline.errors import FeedlineError, ReadError
from feedline.loader.backends import warn_if_slow
from feedline.loader.feed import Bad, Feed, LocalDesk, Made
from feedline.loader.place import Place
from feedline.loader.plan_feed import PlanFeed
from feedline.loader.pool import Pool
from feedline.loader.sample import too_many_bad
from feedline.loader.store import shared_store
from feedline.loader.transfer import Transfer
from feedline.media.files import outlasting_outages
from feedline.media.picture import Store
from feedline.order.stream import Draw, TrainingStream

log = logging.getLogger("feedline")

#: Seconds. A batch that failed so long before it was asked for is tried again.
STALE = 5.0


class Supply:
    """Holds all that a loader has to close. Each part is started when it is first needed."""

    def __init__(
        self,
        feed: Feed,
        place: Place,
        *,
        cache_bytes: int | None,
        prefetch: int,
        timeout: float,
        device: torch.device | None,
    ) -> None:
        self.pool: Pool | None = None
        self._feed, self._place, self._device = feed, place, device
        self._cache_bytes, self._prefetch, self._timeout = cache_bytes, prefetch, timeout
        self._transfer: Transfer | None = None
        self._bad: dict[int, set[int]] = {}  # records by source

    def ids(self, step: int) -> list[str]:
        return self._ready().ids(step, self._draws(step))

    def make(self, step: int) -> Made:
        """In this process, here and now."""
        with outlasting_outages():
            made = self._ready().make(step, self._draws(step), LocalDesk())
        return self._deliver(made)

    def fetch(self, step: int, upcoming: Iterable[int]) -> Made:
        """From the workers, if there are any, which go on with the first of `upcoming`."""
        if not self._place.workers:
            return self.make(step)
        ahead, asked = list(islice(upcoming, self._place.workers * self._prefetch)), time.time()
        try:
            made = self._from_workers(step, ahead)
        except ReadError as error:
            if error.time > asked - STALE:
                raise
            made = self._from_workers(step, ahead)
        return self._deliver(made)

    def close(self) -> None:
        if self._transfer:
            self._transfer.close()
        if self.pool:
            self.pool.close()
        self.pool = self._transfer = None
        if isinstance(self._feed, PlanFeed):
            self._feed.store = Store()

    def sampled_bad_ids(self) -> set[str]:
        """The bad records that this rank has met, among those whose sizes a state holds."""
        feed = self._feed
        sampled = feed.file_sizes if isinstance(feed, PlanFeed) else []
        return {
            feed.id(source, record)
            for source, sizes in enumerate(sampled)
            for record in self._bad.get(source, set()).intersection(sizes.records)
        }

    def _from_workers(self, step: int, ahead: list[int]) -> Made:
        try:
            if self.pool is None:
                depth = self._place.workers * self._prefetch
                self.pool = Pool(self._ready(), *self._place, depth, self._timeout)
            return self.pool.get(step, ahead)
        except BaseException:  # an interrupt may have cut a message in two
            self.close()
            raise

    def _draws(self, step: int) -> list[Draw]:
        return self._feed.stream.draws(step, self._place.rank, self._place.world_size)

    def _ready(self) -> Feed:
        """The feed, attached to the machine's cache."""
        if isinstance(self._feed, PlanFeed) and self._feed.store.sound is None:
            self._feed.store = shared_store(self._cache_bytes)
            if self._place.rank == 0:
                warn_if_slow()
        return self._feed

    def _deliver(self, made: Made) -> Made:
        for bad in made.bad:
            self._report(bad)
        if self._device is None or made.batch is None:
            return made
        self._transfer = self._transfer or Transfer(self._device)
        if self.pool and self.pool.shelf:
            self._transfer.pin(self.pool.shelf.block)
        return made._replace(batch=self._transfer(made.batch))

    def _report(self, bad: Bad) -> None:
        training = isinstance(self._feed.stream, TrainingStream)
        known = self._bad.setdefault(bad.source, set())
        if bad.record not in known:
            known.add(bad.record)
            fate = "another record takes its place" if training else "it is skipped"
            log.warning("Bad record %s; %s.", bad.message, fate)
        source = self._feed.sources[bad.source]
        if training and too_many_bad(len(known), source.length):
            raise FeedlineError(
                f"{len(known)} of the {source.length:,} records of {source.name} could not be "
                f"decoded so far, the latest being {bad.message}. `feedline check` lists them all."
            )
