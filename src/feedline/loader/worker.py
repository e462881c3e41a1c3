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
import torch

from feedline.loader.feed import Feed
from feedline.loader.shelf import Packer, Slot
from feedline.order.stream import Draw
from feedline.system.memory import SharedBlock
from feedline.system.signals import STOP_SIGNALS

PROGRESS_WORDS = 4  #: per worker: records begun, then the source and number of the one in hand


class Result(NamedTuple):
    payload: bytes  #: a packed `Made`, or a pickled exception
    wanted: int  #: bytes of slot
    failed: bool = False


class _Desk(Packer):
    def __init__(self, memory: np.ndarray, progress: memoryview) -> None:
        super().__init__(memory)
        self._progress = progress

    def mark(self, draw: Draw) -> None:
        progress = self._progress
        progress[0], progress[1], progress[2] = progress[0] + 1, draw.source, draw.record


def serve(
    jobs: Connection,
    feed: Feed,
    rank: int,
    world_size: int,
    board: SharedBlock,
    number: int,
    parent: int,
) -> None:
    """Answer each (step, slot) from `jobs` with a `Result`, for as long as the parent lives."""
    _settle_in(parent)
    progress = memoryview(board.buffer).cast("q")[number * PROGRESS_WORDS :]
    shelf: tuple[tuple[str, int], SharedBlock] | None = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            step, slot = jobs.recv()
            try:
                if slot and (shelf is None or shelf[0] != slot[:2]):
                    shelf = slot[:2], SharedBlock(slot.shelf_bytes, slot.address)
                desk = _Desk(_memory(shelf and shelf[1], slot), progress)
                made = feed.make(step, feed.stream.draws(step, rank, world_size), desk)
                result = Result(desk.pack(made), desk.wanted)
            except Exception as error:
                result = Result(_portable(error), 0, failed=True)
            jobs.send(result)


def _memory(block: SharedBlock | None, slot: Slot | None) -> np.ndarray:
    if block is None or slot is None:
        return np.empty(0, np.uint8)
    return np.frombuffer(block.buffer, np.uint8, slot.size, slot.start)


def _settle_in(parent: int) -> None:
    # Schedulers and Ctrl-C signal every process at once. The parent decides when workers go.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    gc.freeze()  # collecting inherited objects would copy their pages, or free the parent's tensors
    torch.set_num_threads(1)
    cv2.setNumThreads(0)  # 1 would wait for the parent's threads, which a fork does not have
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        # Keep freed image-sized blocks, instead of taking page faults on fresh ones per sample.
        libc.mallopt(-3, 32 << 20)  # M_MMAP_THRESHOLD, at its highest
        libc.mallopt(-1, 128 << 20)  # M_TRIM_THRESHOLD


def _die_with(parent: int) -> None:
    process = multiprocessing.parent_process()
    assert process is not None
    # A later fork may hold the parent's end of the pipe that `join` watches, so look twice.
    while process.is_alive() and (sys.platform == "win32" or os.getppid() == parent):
        process.join(0.25)
    os._exit(1)


def _portable(error: Any) -> bytes:
    """The error with its traceback as a note, or a stand-in if it does not survive pickling."""
    trace = "".join(traceback.format_exception(error))
    try:
        error.add_note(f"In the worker:\n{trace}")
        payload = pickle.dumps(error)
        pickle.loads(payload)
    except Exception:
        return pickle.dumps(RuntimeError(f"A worker failed:\n{trace}"))
    return payload
