"""The objects that a dataset or function of the user's can get at."""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

_DEEPEST = 10
_MOST_MEMBERS = 256  # a longer list holds the records, unless it is one of datasets


def reachable(root: object, wanted: Callable[[Any], bool]) -> Iterator[Any]:
    """Those that are `wanted`, in the same order in any process, but not what only they hold."""
    seen = set()
    pending = [(root, 0)]
    for thing, depth in pending:
        if id(thing) in seen or isinstance(thing, type | ModuleType | str | int | float):
            continue
        seen.add(id(thing))
        if found := wanted(thing):
            yield thing
        if depth < _DEEPEST and (thing is root or not found):
            pending += [(member, depth + 1) for member in _members(thing)]


def _members(thing: Any) -> Iterable[Any]:
    """What `thing` refers to: through containers, attributes and the names that its code uses."""
    if isinstance(thing, dict | list | tuple):
        members = thing.values() if isinstance(thing, dict) else thing
        if len(members) <= _MOST_MEMBERS:
            return members
        first = next(iter(members))
        return members if hasattr(first, "__len__") and _methods(first, "__getitem__") else ()
    if isinstance(thing, partial):
        return thing.func, thing.args, thing.keywords
    if isinstance(thing, MethodType):
        return thing.__self__, thing.__func__
    if isinstance(thing, BuiltinMethodType):
        return (thing.__self__,)
    if isinstance(thing, FunctionType):
        with contextlib.suppress(ValueError):  # a variable that has no value yet
            names = inspect.getclosurevars(thing)
            used = {**names.globals, **names.nonlocals}
            return [used[name] for name in sorted(used)]  # their order varies between processes
        return ()
    methods = _methods(thing, "__getitem__", "__call__", "__getitems__")
    return [*getattr(thing, "__dict__", {}).values(), *methods]


def _methods(thing: object, *names: str) -> list[FunctionType]:
    methods = (getattr(type(thing), name, None) for name in names)
    return [method for method in methods if isinstance(method, FunctionType)]
