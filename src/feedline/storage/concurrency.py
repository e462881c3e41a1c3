"""Making many small requests at once, where each has to wait."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

THREADS = 32


class WaitMeter:
    """Tells storage that makes each call wait from a fast disk, where threads would only cost."""

    USUAL = 0.00015  #: seconds of waiting that a call is allowed
    _MOST = 0.004  # that one call counts for, since a busy machine holds up a few
    _ENOUGH = 0.01

    def __init__(self) -> None:
        self._excess = 0.0

    def is_slow(self, waited: float) -> bool:
        """Note one more call."""
        self._excess = max(0.0, self._excess + min(waited - self.USUAL, self._MOST))
        self._excess = min(self._excess, self._ENOUGH)
        return self._excess == self._ENOUGH


def concurrently(work: Callable[[T], R], items: Iterable[T], threads: int = THREADS) -> Iterator[R]:
    """As `map`, and on several threads as soon as the calls turn out to wait.

    `items` is read only a little ahead of the results. An error is raised in its turn.
    """
    items, meter = iter(items), WaitMeter()
    for item in items:
        began, worked = time.perf_counter(), time.thread_time()
        result = work(item)
        waited = time.perf_counter() - began - (time.thread_time() - worked)
        yield result
        if meter.is_slow(waited):
            yield from on_threads(work, items, threads)


def on_threads(work: Callable[[T], R], items: Iterable[T], threads: int = THREADS) -> Iterator[R]:
    """As `concurrently`, for calls that are known to wait."""
    pool, running = ThreadPoolExecutor(threads, "feedline-storage"), deque[Future[R]]()
    try:
        for item in items:
            running.append(pool.submit(copy_context().run, work, item))
            if len(running) >= 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=not running, cancel_futures=True)
