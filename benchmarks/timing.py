"""Timing a feed: an endless iterator that does one batch's work and yields its sample count."""

import time
from collections.abc import Callable, Iterable, Iterator

import torch

WORKERS = 2
LEAD_IN = 0.15  # seconds; ample to take whatever was prefetched before the clock starts
PAGE = 4096

Feed = Iterator[int]


def delivered(batches: Iterable[torch.Tensor], size: tuple[int, int]) -> Feed:
    """Check each batch of images and read every page of it, as a copy to a device would."""
    for images in batches:
        if images.shape[-3:] != (3, *size):
            raise ValueError(f"Expected images of {size}, but the batch is {tuple(images.shape)}.")
        values = images.numpy().ravel("K")
        values[:: PAGE // values.itemsize].sum()
        yield len(images)


def rate(
    feed: Feed,
    seconds: float,
    workers: int = WORKERS,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Samples per second, in steady state, over at least `seconds`.

    Workers deliver in bursts, so the clock starts on a batch and stops a whole number of batches
    per worker later.
    """
    start = clock()
    while clock() - start < LEAD_IN:
        next(feed)
    start, samples = clock(), 0
    while True:
        samples += sum(next(feed) for _ in range(workers))
        if (elapsed := clock() - start) >= seconds:
            return samples / elapsed


def rate_to_the_end(feed: Feed, workers: int = WORKERS) -> float:
    """Samples per second, from each worker's first batch to the last of a feed that ends."""
    for _ in range(workers):
        next(feed)
    start = time.perf_counter()
    return sum(feed) / (time.perf_counter() - start)


def settle(measure: Callable[[], float]) -> None:
    """Call `measure` until the rate it returns stops rising, as it does once a cache is full."""
    best, idle = 0.0, 0
    while idle < 4:  # one slow turn may be chance
        current = measure()
        best, idle = (current, 0) if current > 1.05 * best else (best, idle + 1)
