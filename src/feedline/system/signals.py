"""The signals that ask a run to stop."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType

STOP_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, n)]


class StopRequest:
    """Remembers a signal, so that the loop can stop at a step of its own choosing."""

    def __init__(self) -> None:
        self.signal = 0
        self._first = 0.0

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        self.signal = 0
        numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else []
        before = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if not self.signal:
            self.signal, self._first = number, time.monotonic()
        # One Ctrl-C arrives twice under torchrun, so only a later one means "now".
        elif number == signal.SIGINT and time.monotonic() - self._first > 2:
            raise KeyboardInterrupt
