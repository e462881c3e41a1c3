"""Worker processes that make batches by step, ahead of the caller.

This stands in for torch's `DataLoader`, which cannot replace a dead worker or name the record that
killed it, needs /dev/shm, and maps fresh memory for every batch.
"""

import contextlib
import logging
import multiprocessing
import os
import pickle
import signal
import sys
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from multiprocessing.util import Finalize

from feedline.errors import FeedlineError
from feedline.loader.feed import Feed, Made
from feedline.loader.shelf import Shelf, Slot, unpack
from feedline.loader.worker import PROGRESS_WORDS, Result, serve
from feedline.system.memory import SharedBlock

log = logging.getLogger("feedline")


@dataclass(eq=False)
class _Job:
    step: int
    shelf: Shelf | None
    slot: Slot | None
    result: Result | None = None
    deaths: int = 0

    def release(self) -> None:
        if self.shelf and self.slot:
            self.shelf.give_back(self.slot)


@dataclass(eq=False)
class _Worker:
    process: BaseProcess
    pipe: Connection
    jobs: deque[_Job] = field(default_factory=deque)


class Pool:
    """`depth` batches are in the making or ready at any time. It starts no threads."""

    def __init__(
        self, feed: Feed, rank: int, world_size: int, workers: int, depth: int, timeout: float
    ) -> None:
        self.depth = depth
        self.shelf: Shelf | None = None
        self._feed, self._place, self._timeout = feed, (rank, world_size), timeout
        self._board = SharedBlock(8 * PROGRESS_WORDS * workers)
        self._progress = memoryview(self._board.buffer).cast("q")
        self._jobs: dict[int, _Job] = {}
        self._workers: list[_Worker] = []
        # Unlike `weakref.finalize`, this runs at exit before multiprocessing waits for its
        # children, and does nothing in a forked copy.
        self.close = Finalize(self, _stop, (self._workers,), exitpriority=10)
        self._workers += (self._start(number) for number in range(workers))
        self._make_room(feed.batch_bytes(world_size))

    def get(self, step: int, upcoming: Sequence[int]) -> Made:
        """The batch of `step`, while the `upcoming` ones get under way."""
        self.prefetch([step, *upcoming])
        job = self._jobs[step]
        result = self._wait_for(job)
        del self._jobs[step]
        if result.failed:
            job.release()
            raise pickle.loads(result.payload)
        if job.shelf and job.slot:
            return job.shelf.unpack(job.slot, result.payload)
        return unpack(result.payload)

    def prefetch(self, steps: Sequence[int]) -> None:
        """Have these steps made, and forget any others."""
        for step in self._jobs.keys() - set(steps):
            if (job := self._jobs.pop(step)).result:
                job.release()
        self._receive(timeout=0)
        for step in steps:
            if step not in self._jobs:
                self._jobs[step] = _Job(step, self.shelf, self.shelf and self.shelf.take())
                self._send(
                    min(self._workers, key=lambda worker: len(worker.jobs)), self._jobs[step]
                )

    def _start(self, number: int) -> _Worker:
        # Forking spares scripts a `__main__` guard, and datasets the need to be picklable.
        asked = multiprocessing.get_start_method(allow_none=True)
        context = (
            multiprocessing.get_context("spawn")
            if asked == "spawn" or sys.platform != "linux"
            else multiprocessing.get_context("fork")
        )
        ours, theirs = context.Pipe()
        arguments = (theirs, self._feed, *self._place, self._board, number, os.getpid())
        process = context.Process(target=serve, args=arguments, name="feedline-worker", daemon=True)
        self._progress[number * PROGRESS_WORDS] = 0
        process.start()
        theirs.close()
        return _Worker(process, ours)

    def _send(self, worker: _Worker, job: _Job) -> None:
        worker.jobs.append(job)
        with contextlib.suppress(OSError):  # it has died, which `_receive` will find
            worker.pipe.send((job.step, job.slot))

    def _wait_for(self, job: _Job) -> Result:
        seen, since = None, time.monotonic()
        while job.result is None:
            self._receive(timeout=min(1.0, self._timeout))
            number = next((n for n, w in enumerate(self._workers) if job in w.jobs), None)
            if number is None:
                continue
            if (progress := self._progress[number * PROGRESS_WORDS]) != seen:
                seen, since = progress, time.monotonic()
            elif time.monotonic() - since > self._timeout:
                raise FeedlineError(
                    f"A worker has hung for {self._timeout:g} s {self._whereabouts(number)}. "
                    "Mend or remove that record, or raise the loader's `timeout`."
                )
        return job.result

    def _receive(self, timeout: float) -> None:
        ready = wait([worker.pipe for worker in self._workers], timeout)
        for number, worker in enumerate(self._workers):
            if worker.pipe not in ready:
                continue
            try:
                result = worker.pipe.recv()
            except (EOFError, OSError):
                self._replace(number)
                continue
            self._finish(worker.jobs.popleft(), result)

    def _finish(self, job: _Job, result: Result) -> None:
        job.result = result
        if self._jobs.get(job.step) is not job:
            job.release()
        self._make_room(result.wanted)

    def _make_room(self, nbytes: int) -> None:
        if nbytes > (self.shelf.slot_bytes if self.shelf else 0):
            # Batches that have outgrown one shelf probably vary, so leave them some room.
            self.shelf = Shelf(self.depth + 1, nbytes * 5 // 4 if self.shelf else nbytes)

    def _replace(self, number: int) -> None:
        dead = self._workers[number]
        _stop([dead])
        code = dead.process.exitcode or 0
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        event = f"A worker {how} {self._whereabouts(number)}"
        if dead.jobs:
            dead.jobs[0].deaths += 1
        if dead.jobs and dead.jobs[0].deaths > 1:
            error = FeedlineError(
                f"{event}, as did the one before it. That record may crash its decoder, or memory "
                "may be short: try fewer `workers` or a smaller `cache`."
            )
            self._finish(dead.jobs.popleft(), Result(pickle.dumps(error), 0, failed=True))
        else:
            log.warning("%s; starting another.", event)
        self._workers[number] = self._start(number)
        for job in dead.jobs:
            self._send(self._workers[number], job)

    def _whereabouts(self, number: int) -> str:
        begun, source, record = self._progress[number * PROGRESS_WORDS :][:3].tolist()
        if not (begun and self._workers[number].jobs):
            return "while it had no record in hand"
        return f"on {self._feed.id(source, record)}, for step {self._workers[number].jobs[0].step}"


def _stop(workers: list[_Worker]) -> None:
    """Workers hold nothing that needs tidying, so they are simply killed."""
    for worker in workers:
        worker.process.kill()
    for worker in workers:
        worker.process.join()
        worker.pipe.close()
