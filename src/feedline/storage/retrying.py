"""Trying again when storage fails. A failed read is never mistaken for a bad record."""

import contextlib
import errno
import random
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from itertools import count
from typing import TypeVar

from feedline.errors import ReadError
from feedline.storage.state import current
from feedline.storage.urls import is_url
from feedline.system.waiting import naming, report_fault

T = TypeVar("T")

RETRY_WAITS = (0.05, 0.25, 1.0)  # seconds
OUTAGE_WAITS = (1.0,) * 22  # further ones, for a run that has work to lose
REMOTE_TIMEOUT = 30.0  # seconds, without a loader
#: What a network disk or a server says while it is in trouble. An absent file is not among them.
PASSING = {
    *(errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EAGAIN, errno.ENOTCONN),
    *(errno.ECONNRESET, errno.ECONNABORTED, errno.EHOSTDOWN, errno.EHOSTUNREACH),
}

_PATIENT: ContextVar[bool] = ContextVar("within outlasting_outages", default=False)
_JITTER = random.SystemRandom()


@contextlib.contextmanager
def outlasting_outages(patient: bool = True) -> Iterator[None]:
    """Within this, a file that has gone gets 23 seconds to come back, and not just one."""
    token = _PATIENT.set(patient)
    try:
        yield
    finally:
        _PATIENT.reset(token)


def retrying(read: Callable[[str], T], file: str, began: float | None = None) -> T:
    """`read(file)`, tried again after an `OSError`. Raises `ReadError` in the end.

    `began` is when the wait for the file did, by `time.monotonic`, if that was earlier.
    """
    return naming(partial(_retrying, read, began or time.monotonic()), file)


def _retrying(read: Callable[[str], T], began: float, file: str) -> T:
    for tries in count(1):
        tried = time.monotonic()
        try:
            return read(file)
        except OSError as error:
            cause = error.strerror or error
            spent = 2 * time.monotonic() - began - tried  # the next try may stall as this one did
            if (wait := _wait(error, file, tries, spent)) is None:
                what = "the address and its server" if is_url(file) else "the file and its disk"
                raise ReadError(
                    f"{file} could not be read in {tries} tries ({cause}); check {what}, then "
                    "run again."
                ) from error
            if error.errno in PASSING:
                report_fault(f"{file} could not be read ({cause})")
        time.sleep(wait)
    raise AssertionError


def _wait(error: OSError, file: str, tries: int, waited: float) -> float | None:
    """Seconds until the next try, if there is to be one."""
    timeout = current().timeout or (REMOTE_TIMEOUT if is_url(file) else None)
    if timeout and error.errno in PASSING:
        # Ending a little early, so that the message has the cause and is not that of a hang.
        left = 0.9 * timeout - waited
        wait = min(0.02 * 2 ** min(tries, 8), left) * _JITTER.uniform(0.5, 1)
        return wait if left > 0.02 else None
    waits = (*RETRY_WAITS, *(OUTAGE_WAITS if _PATIENT.get() and not is_url(file) else ()))
    return waits[tries - 1] if tries <= len(waits) else None
