"""feedline's side, through its public interface."""

import contextlib
import itertools
import tempfile
import time
from dataclasses import replace
from typing import Any

import feedline as fl
from benchmarks import feeds
from benchmarks.gpu.loop import DEVICE, EMA, ROUNDS, SGD, Batches, Work, rates

MODELS = {"classify": "torchvision/resnet50", "detect": "yolox-s"}
TARGETS = {"classify": ("labels",), "detect": ("boxes", "labels")}


class _Measured(Exception):
    """Ends a run whose plan never would."""


def loader(work: Work, cache: str | int) -> Batches:
    with fl.Loader(_plan(work), workers=work.workers, cache=cache, device=DEVICE) as batches:
        for batch in feeds.batches(batches):
            yield batch.images, *(getattr(batch, field) for field in TARGETS[work.task])


def on_device(work: Work) -> Batches:
    """A few batches in turn, since a detector's step takes longer with more boxes."""
    with contextlib.closing(loader(replace(work, workers=0), cache=0)) as batches:
        kept = [(images.clone(), *targets) for images, *targets in itertools.islice(batches, 8)]
    yield from itertools.cycle(kept)


def alone(work: Work, cache: str | int) -> list[float]:
    """Images per second that reach the device, in each round."""
    with contextlib.closing(loader(work, cache)) as batches:
        return rates((len(images) for images, *_ in batches), work)


def trainer(settings: dict[str, Any], cache: str | int) -> list[float]:
    """Images per second in each round of `fl.train`, which logs to a folder as the command does.

    A line is logged once the device has finished its steps, so the clock need not wait for it.
    """
    work = Work(**settings)
    marks: list[tuple[int, float]] = []  # the step and the time between rounds

    def note(line: dict[str, Any]) -> None:
        now = time.perf_counter()
        if now - marks[-1][1] >= work.seconds if marks else line["step"] >= work.lead_in:
            marks.append((line["step"], now))
        if len(marks) > ROUNDS:
            raise _Measured

    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(_Measured):
        options: dict[str, Any] = {"workers": work.workers, "cache": cache, "device": DEVICE}
        fl.train(_plan(work), f"{folder}/run", callback=note, **options)
    return [
        (last - first) * work.batch_size / (end - start)
        for (first, start), (last, end) in itertools.pairwise(marks)
    ]


def _plan(work: Work) -> fl.Plan:
    keys = {
        "model": MODELS[work.task],
        "optimizer": {"name": "sgd", **SGD},
        "schedule": {"name": "constant"},
        "ema": EMA[work.task],
    }
    return feeds.plan(work.task, work.root, work.batch_size, keys, size=(work.side, work.side))
