"""The loader: a step counter in front of a pure function."""

import copy
import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, count, takewhile
from typing import Any, Self

import torch

from feedline.errors import FeedlineError
from feedline.loader import dataloader
from feedline.loader.building.builder import BatchBuilder
from feedline.loader.building.dataset_builder import DatasetBatchBuilder
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.opening.data import open_data
from feedline.loader.opening.held_out import warn_of_held_out_names
from feedline.loader.opening.log import log_data, log_place
from feedline.loader.state import state_of, step_of
from feedline.loader.workers.place import Place, find_place
from feedline.loader.workers.prefetcher import Prefetcher
from feedline.loader.workers.store import parse_bytes
from feedline.loader.workers.transfer import find_device
from feedline.order.stream import ValidationStream, rank_slice
from feedline.order.timeline import Timeline
from feedline.plan.plan import Plan
from feedline.storage.state import opening


class Loader:
    """Batches of a plan, or of map-style datasets, as a pure function of the step.

    Args:
        data: A `Plan` or the path of one; or a dataset; or `{name: dataset}`, where a value may be
            `(dataset, repeat)`.
        split: "train", or "val" for every validation record once, in order.
        workers: Processes for this rank. By default the machine's cores, shared among its ranks.
        cache: The size of the machine's cache of decoded pixels, such as "8GB", or 0 for none.
        disk_cache: The bound on what is kept on this machine's disk of remote and unpacked data.
        device: Where batches are moved to.
        rank, world_size: By default from `torch.distributed`, or `RANK` and `WORLD_SIZE`.
        prefetch: Batches that each worker makes ahead.
        timeout: Seconds that one record may take, and for which storage that fails is retried.
        batch_size, batch_size_per_rank, seed, stages, collate_fn: For datasets; a plan has its own.
        num_workers, shuffle: As `DataLoader` has them. Its other arguments name their counterparts.
    """

    def __init__(
        self,
        data: Any,
        *,
        split: str = "train",
        workers: int | None = None,
        cache: str | int | None = None,
        disk_cache: str | int | None = None,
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
        num_workers: int | None = None,
        shuffle: bool | None = None,
        **dataloader_arguments: None,
    ) -> None:
        if split not in ("train", "val"):
            raise FeedlineError(f'split is "{split}", but a loader serves "train" or "val".')
        dataloader.check_arguments(dataloader_arguments, shuffle, split == "train")
        _require_at_least(0, workers=workers, num_workers=num_workers, rank=rank)
        if workers is None:
            workers = num_workers
        elif num_workers is not None:
            raise FeedlineError("Give `workers` or `num_workers`, not both; they mean the same.")
        _require_at_least(1, world_size=world_size, prefetch=prefetch, batch_size=batch_size)
        _require_at_least(1, batch_size_per_rank=batch_size_per_rank)
        if seed is not None and not hasattr(seed, "__index__"):
            raise FeedlineError(f"seed is {seed!r}, but must be a whole number.")
        if not (isinstance(timeout, int | float) and timeout > 0):
            raise FeedlineError(f"timeout is {timeout!r}, but must be a number of seconds above 0.")
        self._training = split == "train"
        self._step, self._handed, self._skipped = 0, False, 0
        self._knows_set_epoch = False  # the program has called it, or been told of it
        self._paused = False  # serving nothing until it is moved; see `EpochSampler`
        self._find_place = partial(find_place, rank, world_size, workers)
        self._announced: Place | None = None
        self._make_prefetcher = partial(
            Prefetcher,
            cache_bytes=parse_bytes(cache),
            prefetch=prefetch,
            timeout=timeout,
            device=None if device is None else find_device(device),
        )
        disk_bytes = parse_bytes(disk_cache, "disk_cache")
        if isinstance(data, BatchBuilder):
            self._builder = data
        elif isinstance(data, Plan | str | os.PathLike):
            if (batch_size, batch_size_per_rank, seed, stages, collate_fn) != (None,) * 5:
                raise FeedlineError(
                    "With a plan, `batch_size`, `seed` and `stages` are keys of the plan, and "
                    "there is no `collate_fn`."
                )
            with opening(disk_bytes, timeout):
                self._open(data if isinstance(data, Plan) else Plan.load(data))
        elif batch_size and batch_size_per_rank:
            raise FeedlineError("Give `batch_size` (global) or `batch_size_per_rank`, not both.")
        else:
            self._dataset_builder = partial(
                _open_datasets,
                data,
                self._training,
                seed=int(seed or 0),
                stages=stages,
                collate=collate_fn,
            )
            if batch_size_per_rank:  # the builder has to wait for the world size
                self._per_rank = batch_size_per_rank
            else:
                self._builder = self._dataset_builder(batch_size or 64)
        if rank is not None and world_size is not None:
            _ = self._place

    # Where the loader stands

    @property
    def step(self) -> int:
        """The next step. Setting it is all that resuming takes."""
        return self._step

    @step.setter
    def step(self, step: int) -> None:
        self._step, self._handed, self._paused = self._checked(step, or_end=True), False, False

    def set_epoch(self, epoch: int) -> None:
        """Move on to an epoch's first step, unless the loader is in that epoch or past it."""
        if not (hasattr(epoch, "__index__") and epoch >= 0):
            raise FeedlineError(f"The epoch is {epoch!r}, but must be a whole number from 0 up.")
        self._knows_set_epoch, self._paused = True, False
        if self._training and epoch > self.epoch:
            self.step = dataloader.first_step(self._timeline, epoch)

    @property
    def epoch(self) -> int:
        return self._timeline.epoch(self._step)

    @property
    def stage(self) -> str:
        return str(self._builder.stages[self._timeline.stage(self._step)].name)

    @property
    def flags(self) -> dict[str, Any]:
        return copy.deepcopy(self._builder.stages[self._timeline.stage(self._step)].flags or {})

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
        return list(self._builder.classes)

    @property
    def skipped(self) -> int:
        """The bad records that this rank's latest pass over the validation data left out."""
        return self._skipped

    @property
    def loss_scale(self) -> float:
        """Multiplies this rank's mean loss on the latest batch, so that DDP's average is exact."""
        rank, world_size, _ = self._place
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
        return state_of(self._builder, self._step)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go to the state's step, unless the batches before it would have been different here."""
        self.step = step_of(state, self._builder)

    # A DataLoader's attributes

    @dataloader.attribute
    def dataset(self) -> Any:
        return dataloader.dataset_of(self._builder)

    @dataloader.attribute
    def batch_size(self) -> int:
        """Of the next step, for all ranks together."""
        return self._timeline.span(self._step).batch_size

    sampler = dataloader.attribute(dataloader.EpochSampler)
    batch_sampler = dataloader.attribute(dataloader.StepSampler)
    collate_fn = dataloader.attribute(lambda self: partial(dataloader.collate_or_serve, self))
    prefetch_factor = None  # as in a DataLoader without workers, which is what Trainer rebuilds

    # Batches

    def __iter__(self) -> Iterator[Any]:
        """From `step` to the end of its epoch. A validation loader always starts over."""
        return self._train() if self._training else self._validate()

    def batch(self, step: int) -> Any:
        """This rank's batch of any step, made here and now. The loader does not move."""
        return self._prefetcher.make(self._checked(step)).batch

    def ids(self, step: int) -> list[str]:
        """The ids in this rank's batch of any step. The loader does not move."""
        return self._prefetcher.ids(self._checked(step))

    def close(self) -> None:
        """Stop the workers and let go of the cache. Iterating again brings them back."""
        if "_prefetcher" in self.__dict__:
            self._prefetcher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _train(self) -> Iterator[Any]:
        epoch, timeline = self.epoch, self._timeline
        if self._handed and self._step > dataloader.first_step(timeline, epoch):
            if not self._knows_set_epoch and self._place.rank == 0:
                dataloader.suggest_set_epoch(self._step)
            self._knows_set_epoch = True
        while timeline.has(self._step) and self.epoch == epoch and not self._paused:
            step = self._step
            batch = self._prefetcher.fetch(step, takewhile(timeline.has, count(step + 1))).batch
            self._step, self._handed = step + 1, True
            yield batch

    def _validate(self) -> Iterator[Any]:
        steps = self._validation_steps()
        self._skipped = 0
        for step in steps:
            # The first batches are made again at the end, ready for the next evaluation.
            batch, bad, _ = self._prefetcher.fetch(
                step, chain(steps[step + 1 :], steps[: min(step, 2)])
            )
            self._skipped += len(bad)
            if batch is not None:
                yield batch

    def _validation_steps(self) -> range:
        stream = self._builder.stream
        assert isinstance(stream, ValidationStream)
        return stream.steps(self._place.rank, self._place.world_size)

    def _checked(self, step: int, or_end: bool = False) -> int:
        if not hasattr(step, "__index__"):
            raise FeedlineError(f"The step is {step!r}, but must be a whole number.")
        step = operator.index(step)
        if not (self._timeline.has(step) or (or_end and step == self.steps)):
            end = "" if self.steps is None else f" to {self.steps - 1:,}"
            raise FeedlineError(f"There is no step {step:,}; the steps run from 0{end}.")
        return step

    # Opening, and what waits for first use: the process group may not exist before then

    def _open(self, plan: Plan) -> None:
        self._builder = builder = PlanBatchBuilder(plan, open_data(plan), self._training)
        place = self._find_place()
        if self._training and place.rank == 0:
            log_data(builder)
            warn_of_held_out_names(builder)
        self._announce(place)

    def _announce(self, place: Place) -> None:
        if self._training and place.rank == 0 and place != self._announced:
            log_place(place, self._timeline)
            self._announced = place

    @cached_property
    def _builder(self) -> BatchBuilder:
        return self._dataset_builder(self._per_rank * self._found_place.world_size)

    @cached_property
    def _found_place(self) -> Place:
        return self._find_place()

    @cached_property
    def _place(self) -> Place:
        """Once it is known to suit the batches."""
        place, sizes = self._found_place, [span.batch_size for span in self._timeline.spans]
        place.check(min(sizes) if self._training else None)
        self._announce(place)
        return place

    @cached_property
    def _prefetcher(self) -> Prefetcher:
        return self._make_prefetcher(self._builder, self._place)

    @property
    def _timeline(self) -> Timeline:
        return self._builder.stream.timeline


def builder_of(loader: Loader) -> BatchBuilder:
    """For the rest of feedline: what the loader serves."""
    return loader._builder


def sampled_bad_ids(loader: Loader) -> set[str]:
    return loader._prefetcher.sampled_bad_ids()


def timeout_of(loader: Loader) -> float:
    return float(loader._make_prefetcher.keywords["timeout"])


def _open_datasets(*arguments: Any, **settings: Any) -> BatchBuilder:
    builder = DatasetBatchBuilder(*arguments, **settings)
    warn_of_held_out_names(builder)
    return builder


def _require_at_least(least: int, **values: int | None) -> None:
    for name, value in values.items():
        if value is not None and not (hasattr(value, "__index__") and value >= least):
            raise FeedlineError(f"{name} is {value!r}, but must be a whole number from {least} up.")
