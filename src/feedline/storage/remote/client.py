"""Requests to object stores and HTTP servers, from any thread or process. Each makes one try.

A fault that may pass is an `OSError` whose number is among `retrying.PASSING`. Any other is a
`FeedlineError` with the URL and the cure.
"""

from typing import Any

from feedline.errors import ReadError
from feedline.storage.place import Stat
from feedline.storage.remote import connections
from feedline.storage.retrying import REMOTE_TIMEOUT
from feedline.storage.state import current
from feedline.storage.urls import can_list, secret_of

LONGEST_STALL = 15.0  # seconds without a byte, however long the loader would wait


def head(url: str) -> Stat | None:
    """None if there is no such object. Its version is never empty."""
    return _call("head", url)[0]


def list_folder(url: str) -> list[tuple[str, Stat]]:
    """The names of the objects and folders directly under `url`."""
    return _call("list_folder", url)[0]


def get(url: str, offset: int, length: int, version: str) -> tuple[bytes, str]:
    """The bytes, to the end if `length` is -1, and the object's version.

    Raises `ReplacedError` if a `version` is given and the object has another.
    """
    version, data = _call("get", url, int(offset), int(length), str(version))
    return data, version


def _call(method: str, url: str, *arguments: object) -> tuple[Any, bytes]:
    stall = min((current().timeout or REMOTE_TIMEOUT) / 4, LONGEST_STALL)  # leaves time to retry
    secret = None if can_list(url) else secret_of(url)
    if not secret and "#" in url.split("/", 3)[2]:
        raise ReadError(f"{url} stands for a URL with a query, which is not stored; give it again.")
    login, query = secret or ("", "")
    value, body = connections.call((method, str(url), login, query, stall, arguments))
    if isinstance(value, Exception):
        raise value
    return value, body
