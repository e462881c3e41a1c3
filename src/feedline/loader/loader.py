"""The loader: a step counter in front of a pure function."""

import copy
import logging
import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice, takewhile
from typing import Any, Self

import torch

from feedline.errors import FeedlineError
from feedline.loader.data import open_data
from feedline.loader.dataset_feed import DatasetFeed
from feedline.loader.feed import Bad, Feed, LocalDesk, Made
from feedline.loader.opening import log_data
from feedline.loader.plan_feed import PlanFeed
from feedline.loader.pool import Pool
from feedline.loader.sample import too_many_bad
from feedline.loader.state import state_of, step_of
from feedline.loader.store import parse_bytes, shared_store
from feedline.loader.transfer import Transfer, find_device
from feedline.media.picture import Store
from feedline.order.stream import ValidationStream, rank_slice
from feedline.order.timeline import Timeline
from feedline.plan.plan import Plan
from feedline.system.machine import usable_cores
from feedline.system.ranks import local_world_size, rank_and_world_size

log = logging.getLogger("feedline")

MOST_WORKERS = 16  #: by default; more may be asked for


class Loader:
    """Batches of a plan, or of map-style datasets, as a pure function of the step.

    Args:
        data: A `Plan` or the path of one; or a dataset; or `{name: dataset}`, where a value may be
            `(dataset, repeat)`.
        split: "train", or "val" for every validation record once, in order.
        workers: Processes for this rank. By default the machine's cores, shared among its ranks.
        cache: The size of the machine's cache of decoded pixels, such as "8GB", or 0 for none.
        device: Where batches are moved to.
        rank, world_size: By default from `torch.distributed`, or `RANK` and `WORLD_SIZE`.
        prefetch: Batches that each worker makes ahead.
        timeout: Seconds that one record may take before the worker counts as hung.
        batch_size, batch_size_per_rank, seed, stages, collate_fn: For datasets; a plan has its own.
    """

    def __init__(
        self,
        data: Any,
        *,
        split: str = "train",
        workers: int | None = None,
        cache: str | int | None = None,
        device: str | torch.device | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        prefetch: int = 2,
        timeout: float = 600,
        batch_size: int | None = None,
        batch_size_per_rank: int | None = None,
        seed: int | None = None,
        stages: Sequence[Mapping[str, Any]] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        if split not in ("train", "val"):
            raise FeedlineError(f'split is "{split}", but a loader serves "train" or "val".')
        _require_at_least(0, workers=workers, rank=rank)
        _require_at_least(1, world_size=world_size, prefetch=prefetch, batch_size=batch_size)
        _require_at_least(1, batch_size_per_rank=batch_size_per_rank)
        self._training = split == "train"
        self._asked = (rank, world_size, workers)
        self._cache_bytes, self._prefetch, self._timeout = parse_bytes(cache), prefetch, timeout
        self._device = None if device is None else find_device(device)
        self._pool: Pool | None = None
        self._transfer: Transfer | None = None
        self._step, self._handed, self._skipped = 0, False, 0
        self._bad: dict[int, set[int]] = {}
        if isinstance(data, Feed):
            self._feed = data
        elif isinstance(data, Plan | str | os.PathLike):
            if (batch_size, batch_size_per_rank, seed, stages, collate_fn) != (None,) * 5:
                raise FeedlineError(
                    "With a plan, `batch_size`, `seed` and `stages` are keys of the plan, and "
                    "there is no `collate_fn`."
                )
            self._feed = self._open_plan(data if isinstance(data, Plan) else Plan.load(data))
        elif batch_size and batch_size_per_rank:
            raise FeedlineError("Give `batch_size` (global) or `batch_size_per_rank`, not both.")
        else:
            self._datasets = (
                data,
                batch_size or 64,
                batch_size_per_rank,
                seed or 0,
                stages,
                collate_fn,
            )
            if not batch_size_per_rank:  # which has to wait for the world size
                _ = self._feed
        if rank is not None and world_size is not None:
            _ = self._place

    # Where the loader stands

    @property
    def step(self) -> int:
        """The next step. Setting it is all that resuming takes."""
        return self._step

    @step.setter
    def step(self, step: int) -> None:
        if operator.index(step) != self.steps:
            self._require(step)
        self._step, self._handed = operator.index(step), False

    @property
    def epoch(self) -> int:
        return self._timeline.epoch(self._step)

    @property
    def stage(self) -> str:
        return str(self._feed.stages[self._timeline.stage(self._step)].name)

    @property
    def flags(self) -> dict[str, Any]:
        return copy.deepcopy(self._feed.stages[self._timeline.stage(self._step)].flags or {})

    @property
    def steps(self) -> int | None:
        """In the whole plan; None if it never ends."""
        return self._timeline.steps

    @property
    def epochs(self) -> int | None:
        """In the whole plan; None if it never ends."""
        return self._timeline.epochs

    @property
    def classes(self) -> list[str]:
        return list(self._feed.classes)

    @property
    def skipped(self) -> int:
        """The bad records that this rank's latest pass over the validation data left out."""
        return self._skipped

    @property
    def loss_scale(self) -> float:
        """Multiplies this rank's mean loss on the latest batch, so that DDP's average is exact."""
        rank, world_size = self._place
        total = self._timeline.span(self._step - self._handed).batch_size
        return len(rank_slice(total, rank, world_size)) * world_size / total

    def __len__(self) -> int:
        """The steps in the whole of this epoch; for validation, this rank's batches."""
        if not self._training:
            return len(self._validation_steps())
        last = self._step if self._timeline.has(self._step) else self._step - 1
        return len(self._timeline.epoch_range(last))

    def state_dict(self) -> dict[str, Any]:
        """Small, JSON-able, and the same on every rank."""
        return state_of(self._feed, self._step)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go to the state's step, unless the batches before it would have been different here."""
        self.step = step_of(state, self._feed)

    # Batches

    def __iter__(self) -> Iterator[Any]:
        """From `step` to the end of its epoch. A validation loader always starts over."""
        return self._train() if self._training else self._validate()

    def batch(self, step: int) -> Any:
        """This rank's batch of any step, made here and now. The loader does not move."""
        self._require(step)
        draws = self._ready().stream.draws(operator.index(step), *self._place)
        return self._deliver(self._feed.make(operator.index(step), draws, LocalDesk()))

    def ids(self, step: int) -> list[str]:
        """The ids in this rank's batch of any step. The loader does not move."""
        self._require(step)
        return self._ready().ids(self._feed.stream.draws(operator.index(step), *self._place))

    def close(self) -> None:
        """Stop the workers and let go of the cache. Iterating again brings them back."""
        if self._transfer:
            self._transfer.close()
        if self._pool:
            self._pool.close()
        self._pool = self._transfer = None
        if isinstance(feed := self.__dict__.get("_feed"), PlanFeed):
            feed.store = Store()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _train(self) -> Iterator[Any]:
        epoch, timeline = self.epoch, self._timeline
        while timeline.has(self._step) and self.epoch == epoch:
            step = self._step
            batch = self._fetch(step, takewhile(timeline.has, range(step + 1, 1 << 62)))
            self._step, self._handed = step + 1, True
            yield batch

    def _validate(self) -> Iterator[Any]:
        steps = self._validation_steps()
        self._skipped = 0
        for step in steps:
            # The first batches are made again at the end, ready for the next evaluation.
            batch = self._fetch(step, chain(steps[step + 1 :], steps[: min(step, 2)]))
            if batch is not None:
                yield batch

    def _validation_steps(self) -> range:
        """A rank may have no part in the last batch, or in any."""
        stream = self._feed.stream
        assert isinstance(stream, ValidationStream)
        steps = self.steps or 0
        if not stream.positions(0, *self._place):
            return range(0)
        return range(steps if stream.positions(steps - 1, *self._place) else steps - 1)

    def _fetch(self, step: int, upcoming: Iterator[int]) -> Any:
        if not self._workers:
            return self.batch(step)
        try:
            if self._pool is None:
                depth = self._workers * self._prefetch
                self._pool = Pool(self._ready(), *self._place, self._workers, depth, self._timeout)
            made = self._pool.get(step, list(islice(upcoming, self._pool.depth)))
        except BaseException:  # an interrupt may have cut a message in two
            self.close()
            raise
        return self._deliver(made)

    def _deliver(self, made: Made) -> Any:
        for bad in made.bad:
            self._report(bad)
        if self._device is None or made.batch is None:
            return made.batch
        self._transfer = self._transfer or Transfer(self._device)
        if self._pool and self._pool.shelf:
            self._transfer.pin(self._pool.shelf.block)
        return self._transfer(made.batch)

    def _report(self, bad: Bad) -> None:
        self._skipped += not self._training
        known = self._bad.setdefault(bad.source, set())
        if bad.record not in known:
            known.add(bad.record)
            fate = "another record takes its place" if self._training else "it is skipped"
            log.warning("Bad record %s; %s.", bad.message, fate)
        source = self._feed.sources[bad.source]
        if self._training and too_many_bad(len(known), source.length):
            raise FeedlineError(
                f"{len(known)} of the {source.length:,} records of {source.name} could not be "
                f"decoded so far, the latest being {bad.message}. `feedline check` lists them all."
            )

    # Opening, and what is read at first use

    def _open_plan(self, plan: Plan) -> Feed:
        feed = PlanFeed(plan, open_data(plan), self._training)
        if self._training and (self._asked[0] or rank_and_world_size()[0]) == 0:
            log_data(feed)
        return feed

    @cached_property
    def _feed(self) -> Feed:
        data, batch_size, per_rank, *rest = self._datasets
        batch_size = per_rank * self._ranks[1] if per_rank else batch_size
        return DatasetFeed(data, self._training, batch_size, *rest)

    @property
    def _timeline(self) -> Timeline:
        return self._feed.stream.timeline

    def _ready(self) -> Feed:
        """The feed, attached to the machine's cache."""
        if isinstance(feed := self._feed, PlanFeed) and feed.store.sound is None:
            feed.store = shared_store(self._cache_bytes)
        return feed

    @cached_property
    def _ranks(self) -> tuple[int, int]:
        rank, world_size = (
            found if asked is None else asked
            for asked, found in zip(self._asked, rank_and_world_size(), strict=False)
        )
        if rank >= world_size:
            raise FeedlineError(f"rank is {rank}, but must be below world_size, {world_size}.")
        return rank, world_size

    @cached_property
    def _place(self) -> tuple[int, int]:
        """Rank and world size, once they are known to suit the batches."""
        rank, world_size = self._ranks
        sizes = [span.batch_size for span in self._timeline.spans]
        if self._training and min(sizes) < world_size:
            raise FeedlineError(
                f"batch_size is {min(sizes)} in all, which is too few for {world_size} ranks."
            )
        if self._training and rank == 0:
            log.info(
                "Ranks: %d, with %d workers each. Batch size: %s",
                world_size,
                self._workers,
                " then ".join(
                    f"{size} ({size / world_size:.4g} per rank)" for size in dict.fromkeys(sizes)
                ),
            )
        return rank, world_size

    @cached_property
    def _workers(self) -> int:
        if self._asked[2] is not None:
            return self._asked[2]
        return min(max(1, usable_cores() // local_world_size()), MOST_WORKERS)

    def _require(self, step: int) -> None:
        if not self._timeline.has(operator.index(step)):
            end = "" if self.steps is None else f" to {self.steps - 1:,}"
            raise FeedlineError(f"There is no step {step:,}; the steps run from 0{end}.")


def feed_of(loader: Loader) -> Feed:
    """For the rest of feedline: what the loader serves."""
    return loader._feed


def _require_at_least(least: int, **values: int | None) -> None:
    for name, value in values.items():
        if value is not None and not (hasattr(value, "__index__") and value >= least):
            raise FeedlineError(f"{name} is {value!r}, but must be a whole number from {least} up.")
