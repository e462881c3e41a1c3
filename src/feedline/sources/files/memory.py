"""Looking at each folder and file once, however many layouts ask about it."""

import contextlib
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from feedline.storage.state import Storage, current, opening

P = ParamSpec("P")
R = TypeVar("R")

_RESULTS: WeakKeyDictionary[Storage, dict[Any, Any]] = WeakKeyDictionary()


@contextlib.contextmanager
def remembering() -> Iterator[None]:
    """Have `remembered` functions keep their results for the rest of this opening of data."""
    with opening() as storage:
        _RESULTS.setdefault(storage, {})
        yield


def remembered(function: Callable[P, R]) -> Callable[P, R]:
    """For a function of hashable arguments, whose result nobody changes."""

    @wraps(function)
    def wrapper(*arguments: P.args, **named: P.kwargs) -> R:
        results, key = _RESULTS.get(current(), {}), (function, arguments, *named.items())
        if key not in results:
            results[key] = function(*arguments, **named)
        return results[key]

    return wrapper
