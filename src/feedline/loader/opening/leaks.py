"""Finding validation files among the training files."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from feedline.errors import FeedlineError
from feedline.sources.layouts.shards.layout import ShardLayout
from feedline.sources.layouts.shards.leaks import leaked_records
from feedline.sources.subset import SourceSubset
from feedline.storage import tree
from feedline.storage.concurrency import concurrently
from feedline.storage.files import file_size, read_bytes, read_part
from feedline.storage.urls import can_list
from feedline.system.waiting import naming

ANY_NAME = 10_000  #: so many of the others are also checked for being links under another name
_ENDS = 8 << 20  # bytes; of a larger file, so many are compared at each end
_THREADS = 128


class _File(NamedTuple):
    address: str
    identity: object  #: the same for all links to it
    size: int | None  #: None where it would take a request to know

    @property
    def likeness(self) -> tuple[str, int | None]:
        return _name(self.address), self.size


def leaked_files(val: Sequence[SourceSubset], train: Sequence[SourceSubset]) -> list[str]:
    """The validation files that are training files too, or links to them, or copies."""
    return same_files(list(_files(val)), _files(train)) + leaked_records(val, train)


def same_files(files: Sequence[str], others: Iterable[str]) -> list[str]:
    """The `files` that one of `others` is a link to, or a copy of under the same name.

    Names are compared first and sizes next, so that hardly any file is ever opened.
    """
    names = {_name(file) for file in files}
    likely = (o for n, o in enumerate(others if files else ()) if n < ANY_NAME or _name(o) in names)
    namesakes: dict[tuple[str, int | None], list[str]] = {}
    identities = set()
    for other in filter(None, concurrently(_look_at, likely, _THREADS)):
        identities.add(other.identity)
        if other.size is not None:
            namesakes.setdefault(other.likeness, []).append(other.address)
    found = list(filter(None, concurrently(_look_at, files if identities else (), _THREADS)))
    alike = [f for f in found if f.identity not in identities and f.likeness in namesakes]
    suspects = [other for key in {f.likeness for f in alike} for other in namesakes[key]]
    known = set(concurrently(_digest, suspects)) - {None}
    digests = concurrently(_digest, [file.address for file in alike])
    copies = {file for file, digest in zip(alike, digests, strict=True) if digest in known}
    return [file.address for file in found if file.identity in identities or file in copies]


def _files(subsets: Sequence[SourceSubset]) -> Iterator[str]:
    for subset in subsets:
        if not isinstance(subset.source, ShardLayout) and subset.file(0) is not None:
            yield from (str(subset.file(index)) for index in range(len(subset)))


def _name(file: str) -> str:
    return file.replace(os.sep, "/").rpartition("/")[2]


def _look_at(file: str) -> _File | None:
    try:
        if tree.is_local(file):
            stat = naming(os.stat, file)
            return _File(file, (stat.st_dev, stat.st_ino), stat.st_size)
        if tree.is_folder(file):
            return _File(file, file, None)
        place = tree.locate(file)
        size = file_size(file) if place.version or can_list(file) else None
        return _File(file, (place.file, place.offset), size)
    except (OSError, FeedlineError):  # reading the record will report it
        return None


def _digest(file: str) -> tuple[str, bytes] | None:
    try:
        if tree.is_folder(file):  # a video's frames
            return None
        if (file_size(file) or 0) < _ENDS:  # read whole, it comes from the disk cache next time
            return _name(file), hashlib.blake2b(read_bytes(file)).digest()
        start = read_part(file, 0, _ENDS)
        end = read_part(file, -_ENDS, _ENDS)
    except FeedlineError:
        return None
    return _name(file), hashlib.blake2b(start + end).digest()
