"""Requests to object stores and HTTP servers, from any thread or process. Each makes one try.

A fault that may pass is an `OSError` whose number is among `retrying.PASSING`. Any other is a
`FeedlineError` with the URL and the cure.
"""

from feedline.storage.place import Stat


def head(url: str) -> Stat | None:
    """None if there is no such object. Its version is never empty."""
    raise NotImplementedError


def list_folder(url: str) -> list[tuple[str, Stat]]:
    """The names of the objects and folders directly under `url`."""
    raise NotImplementedError


def get(url: str, offset: int, length: int, version: str) -> tuple[bytes, str]:
    """The bytes, to the end if `length` is -1, and the object's version.

    Raises `ReplacedError` if a `version` is given and the object has another.
    """
    raise NotImplementedError
