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
_watcher: threading.Thread | None = None


def naming(read: Callable[[str], T], file: str) -> T:
    """`read(file)`, with a line in the log if that takes long."""
    if _shown_in is not None:
        return _showing(read, file, _shown_in)
    thread = threading.get_ident()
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


def show_files_in(memory: memoryview) -> None:
    """For a worker: leave it to whoever reads `memory` to say what this process waits for."""
    global _shown_in
    _shown_in, memory[0] = memory, 0


def shown_file(memory: memoryview) -> str | None:
    return os.fsdecode(bytes(memory).partition(b"\0")[0]) or None


def _showing(read: Callable[[str], T], file: str, memory: memoryview) -> T:
    name = os.fsencode(file)[: len(memory) - 1] + b"\0"
    memory[: len(name)] = name
    try:
        return read(file)
    finally:
        memory[0] = 0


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
    global _watcher, _shown_in
    _waits.clear()
    _watcher = _shown_in = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
