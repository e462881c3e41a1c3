"""Files on a mounted disk. Each function makes one try."""

import os
import stat as modes

from feedline.storage.place import Place, ReplacedError, Stat


def stat(file: str) -> Stat:
    found = os.stat(file)
    return Stat(modes.S_ISDIR(found.st_mode), found.st_size, _version(found), found.st_mtime)


def read(place: Place) -> tuple[bytes, str]:
    """The bytes and the file's version, for one `open` and no `stat` by name."""
    descriptor = os.open(place.file, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        found = os.fstat(descriptor)
        version = _version(found)
        # A backup or a `chmod` changes the last part, which must not end a job.
        if place.version and version.rpartition(" ")[0] != place.version.rpartition(" ")[0]:
            raise ReplacedError(place.file)
        if place.offset:
            os.lseek(descriptor, place.offset, os.SEEK_SET)
        wanted = found.st_size - place.offset
        wanted = max(0, wanted if place.length < 0 else min(place.length, wanted))
        data = os.read(descriptor, wanted)
        while len(data) < wanted and (more := os.read(descriptor, wanted - len(data))):
            data += more
    finally:
        os.close(descriptor)
    return data, place.version or version


def _version(found: os.stat_result) -> str:
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
