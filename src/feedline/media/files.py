"""Reading files from disks that sometimes fail."""

import os
import time
from collections.abc import Callable
from hashlib import blake2b
from typing import TypeVar

from feedline.errors import FeedlineError

T = TypeVar("T")

RETRY_WAITS = (0.05, 0.25, 1.0)  # seconds


def retrying(read: Callable[[str], T], file: str) -> T:
    """`read(file)`, tried a few times. A failed read is never mistaken for a bad record."""
    for wait in RETRY_WAITS:
        try:
            return read(file)
        except OSError:
            time.sleep(wait)
    try:
        return read(file)
    except OSError as error:
        raise FeedlineError(
            f"{file} could not be read in {len(RETRY_WAITS) + 1} tries "
            f"({error.strerror or error}); check the file and its disk, then run again."
        ) from error


def read_bytes(file: str) -> bytes:
    return retrying(_read, file)


def file_key(file: str) -> int:
    """64 bits that name the file's present contents, for use as a cache key."""
    stat = retrying(os.stat, file)
    name = file.encode("utf-8", "surrogatepass")
    identity = b"%d %d %d %b" % (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, name)
    return int.from_bytes(blake2b(identity, digest_size=8).digest())


def _read(file: str) -> bytes:
    with open(file, "rb", buffering=0) as stream:
        return stream.readall()
