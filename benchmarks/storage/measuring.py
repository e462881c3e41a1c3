"""Timing a number of samples of a feed, by the clock and by the CPU of all its processes."""

import contextlib
import time
from itertools import islice

import psutil

from benchmarks.timing import Feed

BATCH = 64


def cpu_seconds(process: psutil.Process | None = None) -> float:
    """With those of its descendants, whether they live or have ended."""
    process, total = process or psutil.Process(), 0.0
    for each in (process, *process.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(each.cpu_times()[:4])
    return total


def measure(feed: Feed, samples: int, workers: int, seconds: float = 120) -> dict[str, float]:
    """Over `samples`, or as many as come in `seconds`.

    Rates leave out each worker's first batch, and so its start and whatever it has fetched by then.
    """
    began = time.perf_counter()
    first = sum(islice(feed, workers))
    start, cpu, done = time.perf_counter(), cpu_seconds(), 0  # workers go on while CPU is read
    for number, count in enumerate(feed, 1):
        done += count
        is_late = time.perf_counter() - start > seconds and number % workers == 0
        if first + done >= samples or is_late:
            break
    end = time.perf_counter()
    return {
        "rate": done / (end - start),
        "per_cpu": done / (cpu_seconds() - cpu),
        "with_start": (first + done) / (end - began),
        "samples": first + done,
    }
