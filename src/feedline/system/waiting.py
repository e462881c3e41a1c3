"""Which file a process is waiting for, so that a read that hangs can be named.

A read from a disk that is down may not return even for a signal. So the file in hand is noted
where another thread, or the process that started a worker, can see it.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

log = logging.getLogger("feedline")

T = TypeVar("T")

NOTICE_AFTER = 5.0  #: seconds; a longer wait for one file is logged
QUIET = 300.0  #: seconds without a fault, after which the next is logged again
NAME_BYTES = 4096  #: of the memory in which a worker names its file


class Wait(NamedTuple):
    file: str
    began: float  #: by `time.monotonic`


class Notices:
    """Logs long waits. It grows more patient with each, so that slow data fills no log."""

    def __init__(self) -> None:
        self._given, self._last = 0, ""

    def consider(self, what: str, seconds: float) -> None:
        if what != self._last and seconds > NOTICE_AFTER * 2**self._given:
            log.warning("Waiting for %s, which is slow to read or hangs.", what)
            self._given, self._last = min(self._given + 1, 4), what


_waits: dict[int, Wait] = {}  # by thread
_shown_in: memoryview | None = None
_faults_in: memoryview | None = None
_shown_thread = 0
_quiet_until = 0.0
_watcher: threading.Thread | None = None


def naming(read: Callable[[str], T], file: str) -> T:
    """`read(file)`, with a line in the log if that takes long."""
    thread = threading.get_ident()
    if _shown_in is not None:
        return _showing(read, file, _shown_in) if thread == _shown_thread else read(file)
    if thread in _waits:
        return read(file)
    _waits[thread] = Wait(file, time.monotonic())
    try:
        _keep_watching()
        return read(file)
    finally:
        del _waits[thread]


def wait_of(thread: int) -> Wait | None:
    return _waits.get(thread)


def report_fault(fault: str) -> None:
    """Log that a read has failed and is being retried. One line serves for a whole outage."""
    global _quiet_until
    if _faults_in is not None:
        _write(fault, _faults_in)
        return
    if time.monotonic() > _quiet_until:
        log.warning("%s; trying again.", fault)
    _quiet_until = time.monotonic() + QUIET


def show_files_in(file: memoryview, fault: memoryview) -> None:
    """For a worker: leave it to whoever reads these to say what this process waits for, and why."""
    global _shown_in, _faults_in, _shown_thread
    _shown_in, _faults_in, _shown_thread = file, fault, threading.get_ident()
    file[0] = 0


def shown_file(memory: memoryview) -> str | None:
    return os.fsdecode(bytes(memory).partition(b"\0")[0]) or None


def _showing(read: Callable[[str], T], file: str, memory: memoryview) -> T:
    _write(file, memory)
    try:
        return read(file)
    finally:
        memory[0] = 0


def _write(text: str, memory: memoryview) -> None:
    data = os.fsencode(text)[: len(memory) - 1] + b"\0"
    memory[: len(data)] = data


def _keep_watching() -> None:
    global _watcher
    if _watcher is None:
        _watcher = threading.Thread(target=_watch, name="feedline-waits", daemon=True)
        _watcher.start()


def _watch() -> None:
    notices = Notices()
    while True:
        time.sleep(0.5)
        for wait in _waits.copy().values():
            notices.consider(wait.file, time.monotonic() - wait.began)


def _forget_threads() -> None:
    global _watcher, _shown_in, _faults_in
    _waits.clear()
    _watcher = _shown_in = _faults_in = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
