"""Reading a range of a local file or an object, through the disk cache where that applies."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

from feedline.storage import local
from feedline.storage.place import Place
from feedline.storage.remote import client
from feedline.storage.state import current
from feedline.storage.urls import is_url

_AFRESH: ContextVar[bool] = ContextVar("within afresh", default=False)


class Contents(NamedTuple):
    data: bytes
    key: int  #: of the place, with its version


@contextlib.contextmanager
def afresh() -> Iterator[None]:
    """Within this, reads replace what the disk cache has."""
    token = _AFRESH.set(True)
    try:
        yield
    finally:
        _AFRESH.reset(token)


def is_afresh() -> bool:
    return _AFRESH.get()


def read_place(place: Place, name: str, known: int = 0) -> Contents:
    """One try. `known` is the key that a loose file had when this job last read it."""
    if place.packing:
        return Contents(place.packing.read(place, name), place.key)
    storage = current()
    if not (storage.is_copied(place.file) and storage.disk_cache.is_on):
        data, version = read_origin(place)
        return Contents(data, place._replace(version=version).key)
    cache, dataset = storage.disk_cache, storage.dataset_of(place.file)
    key = place.key if place.version else known or place._replace(version=_version(place)).key
    if is_afresh():
        cache.drop(dataset, key, place)
    elif (kept := cache.get(dataset, key, place)) is not None:
        return Contents(kept, key)
    data, version = read_origin(place)
    place = place._replace(version=version)
    cache.put(dataset, key := place.key, data, place)
    return Contents(data, key)


def read_origin(place: Place) -> tuple[bytes, str]:
    """One try at a plain range and its version, without the disk cache."""
    if place.packing:  # a part of what was unpacked
        return place.packing.read(place, place.file), place.version
    if is_url(place.file):
        return client.get(place.file, place.offset, place.length, place.version)
    return local.read(place)


def _version(place: Place) -> str:
    found = client.head(place.file) if is_url(place.file) else local.stat(place.file)
    return found.version if found else ""
