"""Where feedline's log is shown. Names are printed as the text they are, never as markup."""

import contextlib
import logging
import os
import warnings
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from feedline.errors import LeakWarning

if TYPE_CHECKING:
    from rich.console import Console

log = logging.getLogger("feedline")


@cache
def console() -> "Console":
    """Standard error, which leaves standard output to results."""
    from rich.console import Console

    class Lasting(Console):
        def on_broken_pipe(self) -> None:
            """Ctrl-C ends `tee` too. rich would exit at once, before the checkpoint is saved."""
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())

    return Lasting(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A terminal that has gone must not keep a run from saving its checkpoint.
        with contextlib.suppress(OSError):
            if record.levelno >= logging.WARNING:
                console().print(f"Warning: {record.getMessage()}", style="bold yellow")
            else:
                console().print(record.getMessage())


@contextlib.contextmanager
def showing_the_log() -> Iterator[None]:
    """Print feedline's log, unless the program has set up logging in its own way."""
    if log.hasHandlers():
        yield
        return
    handler, level, usual = _Handler(), log.level, warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *more: Any, **named: Any) -> None:
        if category is LeakWarning:
            log.warning("%s", message)
        else:
            usual(message, category, *more, **named)

    log.addHandler(handler)
    log.setLevel(level or logging.INFO)
    warnings.showwarning = show
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        warnings.showwarning = usual
