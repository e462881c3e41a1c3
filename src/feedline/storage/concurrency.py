"""Making many small requests at once, where each has to wait."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

THREADS = 32
DISK_RATE = 500e6  # bytes a second; a read at this rate has not waited

if sys.platform == "linux":
    import resource

    def _switches() -> tuple[int, int]:
        """How often this thread has blocked, and how often it was preempted."""
        usage = resource.getrusage(resource.RUSAGE_THREAD)
        return usage.ru_nvcsw, usage.ru_nivcsw

else:

    def _switches() -> tuple[int, int]:
        return 0, 0


class Stopwatch:
    """Times one call to storage, on the thread that makes it."""

    def __init__(self) -> None:
        self._switches, self._began = _switches(), time.perf_counter()

    def seconds(self) -> float:
        """0 for a long call that never blocked and was preempted: it waited only for a core."""
        seconds = time.perf_counter() - self._began
        if seconds <= WaitMeter.USUAL:
            return seconds
        blocked, preempted = _switches()
        return 0 if blocked == self._switches[0] and preempted > self._switches[1] else seconds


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
        stopwatch, worked = Stopwatch(), time.thread_time()
        result = work(item)
        waited = stopwatch.seconds() - (time.thread_time() - worked)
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
