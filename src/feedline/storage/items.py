"""The file that an item of the user's dataset gives: by its path, its URL or its bytes."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import xxhash

from feedline.storage.path import absolute
from feedline.storage.place import Place, PlacedFile
from feedline.storage.urls import is_url, item_address


class _InMemory(NamedTuple):
    data: bytes
    size: int

    def read(self, place: Place, name: str) -> bytes:
        return self.data

    def verbatim(self, place: Place) -> None:
        return None


def file_of(given: Any, where: str) -> str | None:
    """Its address, or None if `given` is something else. `where` names bytes in messages."""
    if isinstance(given, Mapping):  # as Hugging Face's `Image(decode=False)` has it
        given = given.get("bytes") or given.get("path")
    if isinstance(given, bytes | bytearray | memoryview):
        digest, data = xxhash.xxh3_64_hexdigest(given), bytes(given)
        place = Place("", digest, packing=_InMemory(data, len(data)))
        return PlacedFile.at(f"{where} (bytes {digest})", place)  # an item's may vary
    if isinstance(given, PlacedFile):
        return given
    if not isinstance(given, str | os.PathLike):
        return None
    text = os.fspath(given)
    if text.startswith("/") and ".." not in text:  # as nearly all are, and pathlib is slow
        return text
    return item_address(text) if is_url(text) else str(absolute(text))
