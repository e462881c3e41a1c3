"""Reading files, wherever they lie. Reads are retried, and in a loader go through its `Reader`."""

import io
from collections.abc import Callable
from typing import BinaryIO, TypeVar

from feedline.errors import BadRecordError
from feedline.storage import local, tree
from feedline.storage.place import Place
from feedline.storage.ranges import afresh
from feedline.storage.reader import current_reader, fetch
from feedline.storage.retrying import retrying
from feedline.storage.state import current
from feedline.storage.stream import RangeStream

T = TypeVar("T")


def read_bytes(file: str) -> bytes:
    reader = current_reader()
    return (reader.read(file) if reader else retrying(fetch, file)).data


def read_part(file: str, offset: int, length: int) -> bytes:
    """Up to `length` bytes from `offset` on. A negative one counts from the end."""

    def read(file: str) -> bytes:
        if is_plain(file) and offset >= 0:
            return local.read(Place(file, "", offset, length))[0]
        with open_file(file, block=None) as stream:
            stream.seek(max(0, stream.seek(0, io.SEEK_END) + offset) if offset < 0 else offset)
            return stream.read(length)

    return retrying(read, file)


def open_file(file: str, **how: int | None) -> BinaryIO:
    """One try. `how` is for `RangeStream`. A compressed member is unpacked into memory."""
    if is_plain(file):
        return open(file, "rb")
    place = tree.pinned(file)
    if place and place.packing:
        place = place.packing.verbatim(place)
    return RangeStream(place, **how) if place else io.BytesIO(fetch(file).data)  # type: ignore[return-value]


def is_plain(file: str) -> bool:
    """Whether a library may as well open the file by its name."""
    return tree.is_local(file) and not current().is_copied(file)


def file_size(file: str) -> int | None:
    """None for what is not a file."""
    place = tree.pinned(file)
    return place.size if place else None


def file_key(file: str) -> int:
    """64 bits that name the contents of a file or a folder, for use as a cache key.

    For a file that is to be read whole anyway, `contents_key` spares the `stat`.
    """
    reader = current_reader()
    if reader and (key := reader.known_key(file)):
        return key
    key = retrying(_stat_key, file)
    if reader:
        reader.note_key(file, key)
    return key


def contents_key(file: str) -> int:
    reader = current_reader()
    return reader.known_key(file) or reader.read(file).key if reader else file_key(file)


def note_kept(file: str) -> None:
    """Say that what the file gives is in memory, so that it need not be read ahead."""
    if reader := current_reader():
        reader.note_kept(file)


def confirm_bytes() -> None:
    """Before a record is called bad: raises `ReadAgainError` if its bytes came damaged."""
    if reader := current_reader():
        reader.confirm()


def confirmed(decode: Callable[[str], T], file: str) -> T:
    """`decode(file)`, which opens the file itself, with a second try at bytes from afar."""
    try:
        return retrying(decode, file)
    except BadRecordError:
        if is_plain(file):
            raise
    with afresh():
        return retrying(decode, file)


def _stat_key(file: str) -> int:
    if tree.is_local(file):
        return Place(file, local.stat(file).version).key
    if not hasattr(file, "place") and tree.is_folder(file) and (folder := tree.versioned(file)):
        return Place(file, folder.version).key
    if not tree.pinned(file):
        return fetch(file).key  # which says what is wrong
    return tree.locate(file).key
