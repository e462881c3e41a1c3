"""Reading files from disks that sometimes fail."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from hashlib import blake2b
from typing import TypeVar

from feedline.errors import ReadError
from feedline.system.waiting import naming

T = TypeVar("T")

RETRY_WAITS = (0.05, 0.25, 1.0)  # seconds
OUTAGE_WAITS = (1.0,) * 22  # further ones, for a run that has work to lose

_PATIENT: ContextVar[bool] = ContextVar("within outlasting_outages", default=False)


@contextlib.contextmanager
def outlasting_outages(patient: bool = True) -> Iterator[None]:
    """Within this, a file that cannot be read gets 23 seconds to come back, and not just one."""
    token = _PATIENT.set(patient)
    try:
        yield
    finally:
        _PATIENT.reset(token)


def retrying(read: Callable[[str], T], file: str) -> T:
    """`read(file)`, tried a few times. A failed read is never mistaken for a bad record."""
    return naming(partial(_retrying, read), file)


def read_bytes(file: str) -> bytes:
    return retrying(_read, file)


def file_key(file: str) -> int:
    """64 bits that name the file's present contents, for use as a cache key."""
    stat = retrying(os.stat, file)
    name = file.encode("utf-8", "surrogatepass")
    identity = b"%d %d %d %b" % (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, name)
    return int.from_bytes(blake2b(identity, digest_size=8).digest())


def _retrying(read: Callable[[str], T], file: str) -> T:
    tries = 0
    while True:
        try:
            return read(file)
        except OSError as error:
            waits = (*RETRY_WAITS, *(OUTAGE_WAITS if _PATIENT.get() else ()))
            if tries == len(waits):
                raise ReadError(
                    f"{file} could not be read in {tries + 1} tries "
                    f"({error.strerror or error}); check the file and its disk, then run again."
                ) from error
        time.sleep(waits[tries])
        tries += 1


def _read(file: str) -> bytes:
    with open(file, "rb", buffering=0) as stream:
        return stream.readall()
