"""Timing a plan's loader and its model apart, to say which one holds a run back."""

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import torch

from feedline.loader.building.builder import LocalBuffer
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.loader import Loader
from feedline.loader.opening.data import open_data
from feedline.loader.workers.store import parse_bytes, shared_store
from feedline.loader.workers.transfer import find_device
from feedline.media.picture import MediaStore
from feedline.plan.plan import Plan
from feedline.system.machine import usable_cores
from feedline.system.seeding import own_generators
from feedline.tools.storage_cost import StorageCost, storage_cost
from feedline.training.optimizers import build_optimizer
from feedline.training.ranks.group import Group
from feedline.training.run import plan_model
from feedline.training.setup import make_task, settle_keys
from feedline.training.step import TrainStep

log = logging.getLogger("feedline")

HEADROOM = 1.2  # a loader that is this much faster than the model keeps it fed

_CURES = {
    "read": "Reading takes most of its time: keep the data on a local disk, or in the disk cache",
    "decode": "Decoding takes most of its time: store the data at a smaller size, images as JPEG "
    "and videos with frequent key frames",
    "transform": "The transforms take most of its time: lower `size`, or drop those that take "
    "several records or are your own",
}


@dataclass
class Timings:
    """Rates are in samples per second."""

    stage: str
    device: str
    model: float
    loader: dict[int, float]  #: without a cache, by the number of workers
    cached: float | None  #: with the best number of workers, once the cache holds the samples
    #: One worker's milliseconds per sample, without a cache. Videos read as they decode.
    milliseconds: dict[str, float]
    storage: StorageCost | None = None

    @property
    def advice(self) -> list[str]:
        if not self.storage:
            return self._on_loader()
        working = sum(ms for name, ms in self.milliseconds.items() if name != "read")
        decoding = 1000 * max(1, *self.loader) / working
        needed, what = min((self.model, "the model"), (decoding, "decoding"))
        return [*self._on_loader(), self.storage.verdict(needed, what), self.storage.summary]

    def _on_loader(self) -> list[str]:
        best = max(self.loader, key=self.loader.__getitem__)
        rate = self.loader[best]
        if enough := [n for n, each in self.loader.items() if each >= HEADROOM * self.model]:
            levers = "a GPU" if self.device == "cpu" else "`compile: true`, a larger `batch_size`"
            return [
                f"The model is the limit: the loader is {rate / self.model:.1f} times as fast, and "
                f"--workers {min(enough)} is enough.",
                f"To go faster, try {levers}, a smaller `size` or a smaller model.",
            ]
        slowest = max(self.milliseconds, key=self.milliseconds.__getitem__)
        lines = [
            f"The loader is the limit, at {rate / self.model:.0%} of the model's rate with "
            f"--workers {best}.",
            f"{_CURES[slowest]}.",
        ]
        if self.cached and self.cached >= HEADROOM * rate:
            lines.append(
                f"From the cache it is {self.cached / rate:.1f} times as fast, so later epochs "
                "gain if --cache can hold the data."
            )
        if best == max(self.loader) > min(self.loader):
            lines.append("It was fastest on all cores, so more cores should help.")
        return lines


def bench(
    plan: Plan,
    stage: str | None = None,
    seconds: float = 3,
    workers: int | None = None,
    cache: str | None = None,
    device: str | None = None,
) -> Timings:
    """Time `stage`, by default the first, for about `seconds` per figure."""
    builder = PlanBatchBuilder(plan, open_data(plan), training=True)
    stage = stage or str(builder.stages[0].name)
    span = builder.span_of(stage)
    steps = range(span.first_step, span.first_step + (span.steps or 1))
    place = find_device(device)
    storage = storage_cost(builder, span, seconds)
    milliseconds = {"read": 1000 / storage.rate} if storage else {}
    milliseconds |= _split_time(builder, steps, seconds)
    cores = usable_cores()
    doubling = sorted({cores, *(2**power for power in range(cores.bit_length()))})
    counts = doubling if workers is None else [workers]
    rates = {count: _loader_rate(builder, steps, seconds, count, 0) for count in counts}
    best = max(rates, key=rates.__getitem__)
    cached = None if parse_bytes(cache) == 0 else _loader_rate(builder, steps, seconds, best, cache)
    model = _model_rate(builder, steps[0], seconds, place)
    return Timings(stage, str(place), model, rates, cached, milliseconds, storage)


def _model_rate(
    builder: PlanBatchBuilder, step: int, seconds: float, device: torch.device
) -> float:
    """Whole optimizer steps, on one batch that is on the device already."""
    task = make_task(builder)
    model = plan_model(builder, download=False).model.to(device)
    keys = settle_keys(task, builder.plan, {}, None, model)
    optimizer = build_optimizer(keys.optimizer, model, device)
    train_step = TrainStep(model, task, optimizer, keys, Group(device))
    batch = builder.make(step, builder.stream.draws(step), LocalBuffer()).batch.to(device)

    def run(count: int) -> float:
        started = time.perf_counter()
        outcomes = [train_step.step(batch, len(batch.ids)) for _ in range(count)]
        outcomes[-1].totals.cpu()  # waits for the device
        return (time.perf_counter() - started) / count

    freeze = builder.stages[builder.stream.timeline.stage(step)].freeze
    with train_step.training(freeze), torch.backends.cudnn.flags(enabled=True, benchmark=True):
        run(1 if device.type == "cpu" else 5)  # compiles, and chooses kernels
        return len(batch.ids) / run(max(1, round(seconds / run(1))))


def _loader_rate(
    builder: PlanBatchBuilder, steps: range, seconds: float, workers: int, cache: str | int | None
) -> float:
    """With a cache, the same batches are made twice and the second time counts."""
    store = shared_store(parse_bytes(cache))  # which the loader gets too, while it is held here
    store.fills_at_once = True
    with (
        _warnings_only(),
        Loader(builder, workers=workers, cache=cache, rank=0, world_size=1) as loader,
    ):
        ahead = 2 * max(1, workers)  # what the workers may have ready when the clock starts

        def timed(most: int | None) -> tuple[int, float]:
            batches = _round_and_round(loader, steps)
            for _ in islice(batches, ahead):
                pass
            started, samples = time.perf_counter(), 0
            for count, batch in enumerate(batches, 1):
                samples += len(batch.ids)
                elapsed = time.perf_counter() - started
                if count == most or (elapsed >= seconds and count >= 2 * ahead):
                    break
            return count, samples / elapsed

        count, rate = timed(None)
        return rate if cache == 0 else timed(count)[1]


@contextlib.contextmanager
def _warnings_only() -> Iterator[None]:
    """Each loader would introduce itself."""
    level = log.level
    log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        log.setLevel(level)


def _round_and_round(loader: Loader, steps: range) -> Iterator[Any]:
    for step in cycle(steps):
        loader.step = step
        yield next(iter(loader))


def _split_time(builder: PlanBatchBuilder, steps: range, seconds: float) -> dict[str, float]:
    """CPU milliseconds a sample. What is left with a full cache is transforming."""
    total = {"decode": 0.0, "transform": 0.0}
    plain, cached = MediaStore(), shared_store(None)
    cached.fills_at_once = True
    samples, end = 0, time.perf_counter() + seconds
    with own_generators():  # and so one thread, as in a worker
        for step in steps:
            _make_time(builder, step, cached)
            transform = _make_time(builder, step, cached)
            total["decode"] += max(0, _make_time(builder, step, plain) - transform)
            total["transform"] += transform
            samples += len(builder.stream.draws(step))
            if time.perf_counter() >= end:
                break
    builder.store = MediaStore()
    return {name: 1000 * spent / samples for name, spent in total.items()}


def _make_time(builder: PlanBatchBuilder, step: int, store: MediaStore) -> float:
    builder.store, ahead, started = store, builder.read_ahead(0, 1, 1), time.thread_time()
    ahead.expect([step])
    builder.make(step, builder.stream.draws(step), LocalBuffer(), ahead)
    return time.thread_time() - started
