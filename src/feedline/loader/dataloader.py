"""What code that was written for torch's `DataLoader` expects of a loader and of its workers."""

import logging
import operator
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import torch
from torch.utils.data import ConcatDataset, Dataset, SequentialSampler, default_collate
from torch.utils.data._utils import worker as torch_worker
from torch.utils.data._utils.collate import default_collate_fn_map

from feedline.errors import FeedlineError
from feedline.loader.building.builder import BatchBuilder
from feedline.loader.building.dataset_builder import DatasetBatchBuilder
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.order.hashing import key_of
from feedline.order.stream import TrainingStream, rank_slice
from feedline.order.timeline import Timeline
from feedline.sources.subset import SourceSubset

if TYPE_CHECKING:
    from feedline.loader.loader import Loader

log = logging.getLogger("feedline")

T = TypeVar("T")

_COUNTERPARTS = {
    "sampler": (
        "Each rank takes its slice of the batch by itself. For proportions give "
        "`{name: (dataset, repeat)}`, and for a selection a `Subset`."
    ),
    "batch_sampler": "Give `batch_size`, and `{name: (dataset, repeat)}` for proportions.",
    "drop_last": "Leave it out: training batches are always full, and validation drops nothing.",
    "generator": "Give `seed`.",
    "in_order": "Leave it out: batches always come in order.",
    "multiprocessing_context": 'For spawned workers: `multiprocessing.set_start_method("spawn")`.',
    "persistent_workers": "Leave it out: workers always stay until the loader is closed.",
    "pin_memory": 'Give `device="cuda"`, which pins the batches and moves them.',
    "pin_memory_device": "Give `device`, which pins the batches and moves them.",
    "prefetch_factor": "Give `prefetch`.",
    "worker_init_fn": (
        "Random generators are seeded for each sample. Open files and connections on first use, "
        "in `__getitem__`."
    ),
}


def check_arguments(arguments: Mapping[str, Any], shuffle: bool | None, training: bool) -> None:
    """Refuse those of `DataLoader`'s arguments that a loader cannot follow."""
    for name, value in arguments.items():
        if name not in _COUNTERPARTS:
            raise TypeError(f"Loader() got an unexpected keyword argument '{name}'")
        if value is not None:
            raise FeedlineError(f"A feedline loader has no `{name}`. {_COUNTERPARTS[name]}")
    if shuffle is not None and bool(shuffle) != training:
        raise FeedlineError(
            'A training loader always shuffles. In place of `shuffle=False` give `split="val"`, '
            "which serves every record once, in order."
            if training
            else 'A loader with `split="val"` never shuffles. Leave out `shuffle=True` or `split`.'
        )


def first_step(timeline: Timeline, epoch: int) -> int:
    """Of an epoch; for any past the last, the end."""
    span = next(span for span in reversed(timeline.spans) if span.first_epoch <= epoch)
    step = span.first_step + (operator.index(epoch) - span.first_epoch) * span.epoch_steps
    return step if timeline.steps is None else min(step, timeline.steps)


def suggest_set_epoch(step: int) -> None:
    log.warning(
        "The loader goes on from step %d, where the last loop left it. For each loop to begin a "
        "new epoch, as with `zip`, call `loader.set_epoch(epoch)` before it.",
        step,
    )


@dataclass(frozen=True)
class attribute(Generic[T]):
    """A property that a program may overwrite, as some do to give a loader these names."""

    get: Callable[[Any], T]

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        return self if instance is None else self.get(instance)  # type: ignore[return-value]


def dataset_of(builder: BatchBuilder) -> Any:
    """The dataset that was given; or all datasets, or a plan's records, end to end."""
    if isinstance(builder, PlanBatchBuilder):
        training = isinstance(builder.stream, TrainingStream)
        return ConcatDataset(map(_Records, builder.data.train if training else builder.data.val))
    datasets = builder.datasets if isinstance(builder, DatasetBatchBuilder) else []
    return ConcatDataset(datasets) if len(datasets) > 1 else next(iter(datasets), None)


@dataclass(frozen=True)
class _Records(Dataset[Any]):
    part: SourceSubset

    def __len__(self) -> int:
        return len(self.part)

    def __getitem__(self, index: int) -> Any:
        return self.part.draw(index, key_of("item", index))


class EpochSampler(SequentialSampler):
    """`loader.sampler`, which is there for `set_epoch`.

    Lightning's `overfit_batches` would try to rebuild a loader with any other class of sampler.
    """

    def __init__(self, loader: "Loader") -> None:
        self._loader = loader

    def __len__(self) -> int:
        """This rank's samples in this epoch."""
        loader = self._loader
        rank, world_size, _ = loader._place
        if loader._training:
            return len(loader) * len(rank_slice(loader.batch_size, rank, world_size))
        stream, steps = loader._builder.stream, range(len(loader))
        return sum(len(stream.draws(step, rank, world_size)) for step in steps)

    def __iter__(self) -> Iterator[int]:
        raise FeedlineError("A feedline loader's sampler has no indices; see `loader.ids(step)`.")

    def set_epoch(self, epoch: int) -> None:
        loader, loop = self._loader, _lightnings_loop()
        if not (loop and loop.max_steps != -1 and loader.step):
            loader.set_epoch(epoch)
            return
        # With `max_steps`, Lightning always restores the loader's state. But if it resumes from
        # `on_train_epoch_end`, it enters that epoch again, takes a batch too many, and from then on
        # counts one epoch too many, which would skip data. The loader's own position is right.
        batches = loop.trainer.num_training_batches
        served = loader.step - first_step(loader._timeline, loader.epoch)
        loader.set_epoch(loader.epoch + (served >= batches))
        trained = loop.epoch_loop.batch_progress.current.completed
        loader._paused = loop.restarting and trained >= batches


def _lightnings_loop() -> Any:
    """Lightning's loop over epochs, if the call comes from there. It passes only a number."""
    for frame, _ in islice(traceback.walk_stack(None), 4):
        if frame.f_code.co_qualname == "_FitLoop.on_advance_start":
            return frame.f_locals["self"]
    return None


# To resume within an epoch, Hugging Face's Trainer builds a `DataLoader` without workers from a
# loader's `dataset`, `batch_sampler` and `collate_fn`, and passes over its first lists of indices.
# Items that it fetched itself would not be seeded. So each list is empty and only moves the loader,
# and `collate_fn`, given no items, returns the loader's next batch.


class StepSampler:
    """`loader.batch_sampler`."""

    def __init__(self, loader: "Loader") -> None:
        self._loader = loader
        self._epoch: int | None = None

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[list[int]]:
        if self._epoch is None:
            raise FeedlineError(
                "A feedline loader's `batch_sampler` has no indices, and cannot skip batches in an "
                "unknown epoch. To resume, set `loader.step` to the number of batches done; give "
                "Hugging Face's Trainer `ignore_data_skip=True` too."
            )
        timeline = self._loader._timeline
        for step in timeline.epoch_range(first_step(timeline, self._epoch)):
            self._loader.step = step
            yield []


def collate_or_serve(loader: "Loader", items: list[Any]) -> Any:
    """`loader.collate_fn`."""
    if not items:
        return next(iter(loader))
    return (getattr(loader._builder, "collate", None) or default_collate)(items)


def publish_worker_info(builder: BatchBuilder, rank: int, number: int, workers: int) -> None:
    """Make `get_worker_info()` describe this process."""
    seed = key_of("worker", builder.seed, rank, number) >> 1  # torch's are 63 bits too
    info = torch_worker.WorkerInfo(
        id=number, num_workers=workers, seed=seed, dataset=dataset_of(builder)
    )
    torch_worker._worker_info = info
    usual = default_collate_fn_map[torch.Tensor]

    def stack(tensors: list[torch.Tensor], **settings: Any) -> Any:
        # In what it takes for one of its own workers, torch would stack into /dev/shm.
        torch_worker._worker_info = None
        try:
            return usual(tensors, **settings)
        finally:
            torch_worker._worker_info = info

    default_collate_fn_map[torch.Tensor] = stack
