"""The signals that ask a run to stop."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType

STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, n)]


class StopRequest:
    """Remembers a signal, so that the loop can stop at a step of its own choosing."""

    def __init__(self) -> None:
        self._signal = 0
        self._first = 0.0
        self._launcher: int | None = None

    @property
    def signal(self) -> int:
        """0 if none has come. torchrun's death counts as SIGTERM, as its ranks outlive it."""
        orphaned = self._launcher not in (None, os.getppid())
        return self._signal or (int(signal.SIGTERM) if orphaned else 0)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        self._signal = 0
        self._launcher = os.getppid() if "TORCHELASTIC_RUN_ID" in os.environ else None
        numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else []
        before = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if not self._signal:
            self._signal, self._first = number, time.monotonic()
        # One Ctrl-C arrives twice under torchrun, so only a later one means "now".
        elif number == signal.SIGINT and time.monotonic() - self._first > 2:
            raise KeyboardInterrupt


def ignore_stop_signals() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
