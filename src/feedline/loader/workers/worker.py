"""What runs in a worker process."""

import contextlib
import ctypes
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from feedline.loader.building.builder import BatchBuilder
from feedline.loader.dataloader import publish_worker_info
from feedline.loader.workers.slots import PackedValue, Packer, Slot
from feedline.order.stream import Draw
from feedline.storage.retrying import outlasting_outages
from feedline.system.machine import keep_freed_memory
from feedline.system.memory import SharedBlock
from feedline.system.seeding import own_generators
from feedline.system.signals import ignore_stop_signals
from feedline.system.waiting import NAME_BYTES, show_files_in

#: A worker's words on the board: how many things it has begun, and the record in hand.
BEGUN, SOURCE, RECORD = range(3)
_PROGRESS_BYTES = 64  # a cache line
BOARD_BYTES = _PROGRESS_BYTES + 2 * NAME_BYTES  #: for each worker
NO_SOURCE = -1


class WorkerSetup(NamedTuple):
    """What a worker is started with."""

    builder: BatchBuilder
    rank: int
    world_size: int
    board: SharedBlock
    number: int
    workers: int  #: of this rank
    parent: int
    from_main_thread: bool


class Result(NamedTuple):
    packed: PackedValue  #: of a `BatchResult`, or of an exception
    wanted: int = 0  #: bytes of slot
    reads_ahead: bool = False


class _SlotBuffer(Packer):
    def __init__(self, memory: NDArray[np.uint8], progress: memoryview) -> None:
        super().__init__(memory)
        self._progress = progress

    def mark(self, draw: Draw) -> None:
        progress = self._progress
        progress[SOURCE], progress[RECORD] = draw.source, draw.record
        progress[BEGUN] += 1


class Board(NamedTuple):
    """What a worker shows of itself."""

    progress: memoryview
    file: memoryview  #: names the file that it is reading
    fault: memoryview  #: says why a read is being retried, until the pool has logged that


def board_of(board: SharedBlock, number: int) -> Board:
    own = memoryview(board.buffer)[number * BOARD_BYTES : (number + 1) * BOARD_BYTES]
    names = own[_PROGRESS_BYTES:]
    return Board(own[:_PROGRESS_BYTES].cast("q"), names[:NAME_BYTES], names[NAME_BYTES:])


def serve(jobs: Connection, setup: WorkerSetup) -> None:
    """Answer each job from `jobs` with a `Result`, for as long as the parent lives.

    A job is a step, its slot, and the steps that this worker will get next, if those are settled.
    """
    _settle_in(setup)
    builder, slots = setup.builder, _MappedSlots()
    progress, file, fault = board_of(setup.board, setup.number)
    show_files_in(file, fault)
    ahead = builder.read_ahead(setup.rank, setup.world_size, setup.workers)
    with own_generators(), outlasting_outages(), contextlib.suppress(EOFError, ConnectionError):
        while True:
            progress[SOURCE] = NO_SOURCE
            progress[BEGUN] += 1
            step, slot, coming = jobs.recv()
            try:
                ahead.expect([step, *coming])
                buffer = _SlotBuffer(slots.memory(slot), progress)
                draws = builder.stream.draws(step, setup.rank, setup.world_size)
                made = buffer.pack(builder.make(step, draws, buffer, ahead))
                result = Result(made, buffer.wanted, ahead.is_on)
            except Exception as error:
                result = failure(error)
            jobs.send(result)


def failure(error: Exception) -> Result:
    """The error as a result, with its traceback as a note."""
    if error.__traceback__:
        trace = traceback.format_exception(error)
        error.add_note("In the worker:\n" + "".join(trace).rstrip())
    # An error that pickling would lose or garble travels as text, in the nearest class that can.
    stand_ins = (_StandIn(kind, error) for kind in type(error).__mro__)
    for candidate in (error, *stand_ins):
        with contextlib.suppress(Exception):
            pickled = pickle.dumps(candidate)
            if str(pickle.loads(pickled)) == str(error):
                break
    return Result(PackedValue(pickled, []))


class _StandIn:
    def __init__(self, kind: type, error: Exception) -> None:
        self._parts = (kind, str(error), getattr(error, "__notes__", []))

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, self._parts


def _revive(kind: type[Exception], message: str, notes: list[str]) -> Exception:
    error = kind.__new__(kind)
    error.args, error.__notes__ = (message,), notes
    return error


class _MappedSlots:
    """Keeps the latest pool of slots mapped."""

    def __init__(self) -> None:
        self._which: tuple[str, int] | None = None

    def memory(self, slot: Slot | None) -> NDArray[np.uint8]:
        if slot is None:
            return np.empty(0, np.uint8)
        if self._which != (which := (slot.address, slot.pool_bytes)):
            self._block, self._which = SharedBlock(slot.pool_bytes, slot.address), which
        return np.frombuffer(self._block.buffer, np.uint8, slot.size, slot.start)


def _settle_in(setup: WorkerSetup) -> None:
    gc.freeze()  # collecting inherited objects would copy their pages, or free the parent's tensors
    # Schedulers and Ctrl-C signal every process at once. The parent decides when workers go.
    ignore_stop_signals()
    threading.Thread(target=_die_with, args=(setup.parent,), daemon=True).start()
    cv2.setNumThreads(0)  # 1 would wait for the parent's threads, which a fork does not have
    keep_freed_memory(128 << 20)
    publish_worker_info(setup.builder, setup.rank, setup.number, setup.workers)
    if sys.platform == "linux" and setup.from_main_thread:
        # Reaches even a worker that hangs with the interpreter's lock. The kernel sends it when
        # the *thread* that started us ends, so it suits only the main one.
        ctypes.CDLL(None).prctl(1, ctypes.c_ulong(signal.SIGKILL))  # PR_SET_PDEATHSIG


def _die_with(parent: int) -> None:
    process = multiprocessing.parent_process()
    assert process is not None
    # A later fork may hold the parent's end of the pipe that `join` watches, so look twice.
    while process.is_alive() and (sys.platform == "win32" or os.getppid() == parent):
        process.join(0.25)
    os._exit(1)
