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
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from multiprocessing.util import Finalize
from typing import Any

from feedline.errors import FeedlineError
from feedline.loader.building.builder import BatchBuilder, BatchResult
from feedline.loader.workers.slots import Slot, SlotPool
from feedline.loader.workers.worker import (
    BEGUN,
    BOARD_BYTES,
    NO_SOURCE,
    RECORD,
    SOURCE,
    Result,
    WorkerSetup,
    board_of,
    failure,
    serve,
)
from feedline.system.memory import SharedBlock
from feedline.system.waiting import Notices, report_fault, shown_file

log = logging.getLogger("feedline")

_MOST_JOBS = 32  # per worker; many more would fill its pipe both ways, and so stop both ends
_DYING = 5.0  # seconds; some network disks hold even a killed process for as long as they are down


@dataclass(eq=False)
class _Job:
    step: int
    slot_pool: SlotPool | None
    slot: Slot | None
    result: Result | None = None
    deaths: int = 0

    def release(self) -> None:
        if self.slot_pool and self.slot:
            self.slot_pool.give_back(self.slot)

    def unpack(self) -> Any:
        assert self.result is not None
        if self.slot_pool and self.slot:
            return self.slot_pool.unpack(self.slot, self.result.packed)
        assert isinstance(self.result.packed.pickled, bytes)
        return pickle.loads(self.result.packed.pickled)


@dataclass(eq=False)
class _Worker:
    process: BaseProcess
    pipe: Connection
    progress: memoryview
    file: memoryview
    fault: memoryview
    jobs: deque[_Job] = field(default_factory=deque)
    reads_ahead: bool = False

    def send(self, job: _Job, coming: Sequence[int] = ()) -> None:
        self.jobs.append(job)
        with contextlib.suppress(OSError):  # it has died, which the pool will find
            self.pipe.send((job.step, job.slot, coming))


class WorkerPool:
    """`depth` batches are in the making or ready at any time. It starts no threads."""

    def __init__(
        self,
        builder: BatchBuilder,
        rank: int,
        world_size: int,
        workers: int,
        depth: int,
        timeout: float,
    ) -> None:
        self.depth, self._size = depth, workers
        self.slot_pool: SlotPool | None = None
        self._builder, self._place, self._timeout = builder, (rank, world_size), timeout
        self._board = SharedBlock(BOARD_BYTES * workers)
        self._notices = Notices()
        self._jobs: dict[int, _Job] = {}
        self._dealt: dict[int, int] = {}  # the worker of each step that is read ahead
        self._turns = cycle(range(workers))
        self._workers: list[_Worker] = []
        # Unlike `weakref.finalize`, this runs at exit before multiprocessing waits for its
        # children, and does nothing in a forked copy.
        self.close = Finalize(self, _stop, (self._workers,), exitpriority=10)
        try:
            self._workers += (self._start(number) for number in range(workers))
        except BaseException:
            self.close()
            raise
        self._make_room(builder.batch_bytes(world_size))

    @property
    def reads_ahead(self) -> bool:
        return any(worker.reads_ahead for worker in self._workers)

    def get(self, step: int, upcoming: Sequence[int]) -> BatchResult:
        """The batch of `step`, while `depth` of the `upcoming` ones get under way.

        Workers are told of any further ones, so that they can read those ahead.
        """
        self._order([step, *upcoming])
        self._wait_for(self._jobs[step])
        result: BatchResult | Exception = self._jobs.pop(step).unpack()
        if isinstance(result, Exception):
            try:
                raise result
            finally:
                del result  # or else the error and this frame would keep each other alive
        return result

    def _order(self, steps: Sequence[int]) -> None:
        """Have these steps made, and forget any others."""
        for step in self._jobs.keys() - set(steps):
            if (job := self._jobs.pop(step)).result:
                job.release()
        self._receive(timeout=0)
        self._deal(steps)
        for at, step in enumerate(steps[: self.depth + 1]):
            if step not in self._jobs:
                number = self._dealt.get(step, self._least_busy())
                if at and len(self._workers[number].jobs) >= _MOST_JOBS:
                    return
                slot = self.slot_pool.take() if self.slot_pool else None
                self._jobs[step] = _Job(step, self.slot_pool, slot)
                coming = [each for each in steps[at + 1 :] if self._dealt.get(each) == number]
                self._workers[number].send(self._jobs[step], coming)

    def _deal(self, steps: Sequence[int]) -> None:
        """Give these steps to the workers in turn. Otherwise each goes to the least busy."""
        self._dealt = {step: self._dealt[step] for step in steps if step in self._dealt}
        for step in steps if len(steps) > self.depth + 1 else ():
            if step not in self._dealt and step not in self._jobs:
                self._dealt[step] = next(self._turns)

    def _least_busy(self) -> int:
        return min(range(self._size), key=lambda number: len(self._workers[number].jobs))

    def _start(self, number: int) -> _Worker:
        # Forking spares scripts a `__main__` guard, and datasets the need to be picklable.
        asked = multiprocessing.get_start_method(allow_none=True)
        context = (
            multiprocessing.get_context("spawn")
            if asked == "spawn" or sys.platform != "linux"
            else multiprocessing.get_context("fork")
        )
        board = board_of(self._board, number)
        board.progress[BEGUN], board.progress[SOURCE] = 0, NO_SOURCE
        in_main = threading.current_thread() is threading.main_thread()
        setup = WorkerSetup(
            self._builder, *self._place, self._board, number, self._size, os.getpid(), in_main
        )
        ours, theirs = context.Pipe()
        process = context.Process(
            target=serve, args=(theirs, setup), name="feedline-worker", daemon=True
        )
        try:
            with theirs:
                process.start()
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise FeedlineError(
                f"Workers that are spawned need a dataset and `collate_fn` that pickle ({error}). "
                "Define them at the top level of a module, or give `workers=0`."
            ) from error
        return _Worker(process, ours, *board)

    def _wait_for(self, job: _Job) -> None:
        tick, seen, waited = min(1.0, self._timeout), None, 0.0
        while job.result is None:
            worker = next(worker for worker in self._workers if job in worker.jobs)
            if (progress := (worker, worker.progress[BEGUN])) != seen:
                seen, waited = progress, 0.0
            elif waited >= self._timeout:
                raise hung_error("A worker", self._timeout, f" {self._whereabouts(worker)}")
            elif awaited := shown_file(worker.file) or self._record_in_hand(worker):
                self._notices.consider(awaited, waited)
            began = time.monotonic()
            self._receive(tick)
            waited += min(time.monotonic() - began, tick)  # a suspended job has not hung

    def _receive(self, timeout: float) -> None:
        ready = wait([worker.pipe for worker in self._workers], timeout)
        for number, worker in enumerate(self._workers):
            if worker.fault[0]:
                report_fault(str(shown_file(worker.fault)))
                worker.fault[0] = 0
            if worker.pipe not in ready:
                continue
            try:
                result = worker.pipe.recv()
            except (EOFError, OSError):
                self._replace(number)
                continue
            worker.reads_ahead = result.reads_ahead
            self._finish(worker.jobs.popleft(), result)

    def _finish(self, job: _Job, result: Result) -> None:
        job.result = result
        if self._jobs.get(job.step) is not job:
            job.release()
        self._make_room(result.wanted)

    def _make_room(self, nbytes: int) -> None:
        if nbytes > (self.slot_pool.slot_bytes if self.slot_pool else 0):
            # Batches that have outgrown their slots probably vary, so leave them some room.
            self.slot_pool = SlotPool(self.depth + 1, nbytes * 5 // 4 if self.slot_pool else nbytes)

    def _replace(self, number: int) -> None:
        dead = self._workers[number]
        dead.process.join(1)  # its pipe may close just before it has an exit status of its own
        _stop([dead])
        event = f"A worker {_fate(dead.process.exitcode or 0)} {self._whereabouts(dead)}"
        if dead.jobs:
            dead.jobs[0].deaths += 1
        if dead.jobs and dead.jobs[0].deaths > 1:
            advice = (
                "That record may crash its decoder, or memory may be short: try fewer `workers` "
                "or a smaller `cache`."
                if dead.progress[BEGUN]
                else "A script whose workers are spawned needs an `if __name__ == '__main__':` "
                "guard, and a dataset whose class they can import."
            )
            error = FeedlineError(f"{event}, as did the one before it. {advice}")
            self._finish(dead.jobs.popleft(), failure(error))
        else:
            log.warning("%s; starting another.", event)
        self._workers[number] = self._start(number)
        for job in dead.jobs:
            self._workers[number].send(job)

    def _whereabouts(self, worker: _Worker) -> str:
        if not worker.progress[BEGUN]:
            return "while starting"
        if not (record := self._record_in_hand(worker)):
            return "between batches"
        reading = f", reading {file}" if (file := shown_file(worker.file)) else ""
        return f"on {record}, for step {worker.jobs[0].step}{reading}"

    def _record_in_hand(self, worker: _Worker) -> str | None:
        if worker.progress[SOURCE] == NO_SOURCE or not worker.jobs:
            return None
        return self._builder.id(worker.progress[SOURCE], worker.progress[RECORD])


def hung_error(what: str, seconds: float, where: str = "") -> FeedlineError:
    return FeedlineError(
        f"{what} has hung for {seconds:g} s{where}. Mend or remove what it waits for, or raise "
        "`timeout`."
    )


def _fate(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with {exit_code}"
    names = {int(number): number.name for number in signal.Signals}
    return f"was killed by {names.get(-exit_code, f'signal {-exit_code}')}"


def _stop(workers: list[_Worker]) -> None:
    """Workers hold nothing that needs tidying, so they are simply killed."""
    for worker in workers:
        worker.process.kill()
    deadline = time.monotonic() + _DYING
    for worker in workers:
        worker.process.join(max(0, deadline - time.monotonic()))
        if worker.process.is_alive():  # multiprocessing would wait for it at exit
            multiprocessing.process._children.discard(worker.process)  # type: ignore[attr-defined]
        worker.pipe.close()
