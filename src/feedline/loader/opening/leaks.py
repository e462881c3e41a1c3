"""Finding validation files among the training files."""

import hashlib
import os
from collections.abc import Iterable, Sequence

from feedline.system.waiting import naming

ANY_NAME = 10_000  #: so many of the others are also checked for being links under another name


def same_files(files: Sequence[str], others: Iterable[str]) -> list[str]:
    """The `files` that one of `others` is a link to, or a copy of under the same name.

    Names are compared first and sizes next, so that hardly any file is ever opened.
    """
    names = {_name(file) for file in files}
    namesakes: dict[tuple[str, int], list[str]] = {}
    identities = set()
    for number, other in enumerate(others if files else ()):
        if (number < ANY_NAME or _name(other) in names) and (stat := _stat(other)):
            identities.add((stat.st_dev, stat.st_ino))
            namesakes.setdefault((_name(other), stat.st_size), []).append(other)
    digests: set[tuple[str, bytes | None]] = set()

    def is_among_others(file: str) -> bool:
        if not (stat := _stat(file)):
            return False
        if (stat.st_dev, stat.st_ino) in identities:
            return True
        if (alike := namesakes.get((_name(file), stat.st_size))) is None:
            return False
        while alike:
            digests.add((_name(file), _digest(alike.pop())))
        return (digest := _digest(file)) is not None and (_name(file), digest) in digests

    return list(filter(is_among_others, files)) if namesakes else []


def _name(file: str) -> str:
    return file.rpartition(os.sep)[2]


def _stat(file: str) -> os.stat_result | None:
    try:
        return naming(os.stat, file)
    except OSError:  # reading the record will report it
        return None


def _digest(file: str) -> bytes | None:
    def read(file: str) -> bytes:
        with open(file, "rb") as stream:
            return hashlib.file_digest(stream, "blake2b").digest()

    try:
        return naming(read, file)
    except OSError:  # as for a video that is a folder of frames
        return None
