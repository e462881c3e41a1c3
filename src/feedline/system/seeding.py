"""Making the user's own random code a function of the sample."""

import contextlib
import inspect
import random
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from feedline.errors import FeedlineError

_SEED: ContextVar[int | None] = ContextVar("sample seed", default=None)
_OWNED: ContextVar[bool] = ContextVar("within own_generators", default=False)
_DEEPEST = 10
_MOST_MEMBERS = 256  # a longer list holds the records, unless it is one of datasets


def sample_seed() -> int:
    """A 32-bit seed for the sample that is being made, for code with a generator of its own."""
    seed = _SEED.get()
    if seed is None:
        raise FeedlineError(
            "sample_seed() works only in a dataset or transform that a feedline loader is calling."
        )
    return seed


def seed_globals(key: int) -> None:
    """Seed Python's, NumPy's and torch's global generators. Call it within `own_generators`."""
    import torch

    # All of them are Mersenne Twisters, so equal seeds would give them equal numbers. torch uses
    # the low 32 bits; NumPy takes 32 bits six times as fast as more.
    random.seed(key)
    np.random.seed(key >> 16 & 0xFFFFFFFF)  # noqa: NPY002
    torch.default_generator.manual_seed(key)
    _SEED.set(key >> 32)


@contextlib.contextmanager
def own_generators() -> Iterator[None]:
    """Give the user's code the same setting in any process, and the caller's back afterwards.

    That includes one torch thread, since the rounding of a sum depends on how it is split, and no
    autocast. Within another `own_generators`, as in a worker, it costs nothing.
    """
    if _OWNED.get():
        yield
        return
    import torch

    with contextlib.ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        restore.callback(_SEED.set, _SEED.get())
        restore.callback(_OWNED.reset, _OWNED.set(True))
        if (threads := torch.get_num_threads()) > 1:
            restore.callback(torch.set_num_threads, threads)
            torch.set_num_threads(1)
        if torch.is_autocast_enabled("cpu"):
            restore.enter_context(torch.autocast("cpu", enabled=False))
        yield


class SeededDataset:
    """A map-style dataset whose items depend on the sample's key and on no earlier call."""

    def __init__(self, dataset: Any) -> None:
        from torch.utils.data import IterableDataset

        if isinstance(dataset, str):  # which has a length and items too
            raise FeedlineError(
                f'"{dataset}" is text, not a dataset. For files, give the loader an `fl.Plan`.'
            )
        indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
        if not indexed or isinstance(dataset, IterableDataset | type):
            raise FeedlineError(
                "A dataset must be an object with __len__ and __getitem__, which this "
                f"{type(dataset).__name__} is not."
            )
        self.dataset = dataset
        self._generators = _private_generators(dataset)

    def __reduce__(self) -> tuple[Any, ...]:
        return SeededDataset, (self.dataset,)  # another process has its own module-level objects

    def item(self, index: int, key: int) -> Any:
        seed_globals(key)
        for number, owner in enumerate(self._generators, 1):
            _seed_private(owner, (sample_seed() + number) % 2**32)
        return self.dataset[index]


def _seed_private(owner: Any, seed: int) -> None:
    if hasattr(owner, "py_random") and hasattr(owner, "set_random_state"):
        # Albumentations' `set_random_seed` gives every transform of a pipeline the same numbers,
        # so that two flips would always happen together. One shared generator keeps them apart.
        owner.set_random_state(np.random.default_rng(seed), random.Random(seed))
    else:
        owner.set_random_seed(seed)


def _private_generators(dataset: object) -> list[Any]:
    """The objects that `dataset` uses and that have `set_random_seed`, as Albumentations' do."""
    found = []
    seen = set()
    pending = [(dataset, 0)]
    for thing, depth in pending:
        if id(thing) in seen or isinstance(thing, type | ModuleType | str | int | float):
            continue
        seen.add(id(thing))
        if callable(getattr(type(thing), "set_random_seed", None)):
            found.append(thing)
            if thing is not dataset:
                continue
        if depth < _DEEPEST:
            pending += [(member, depth + 1) for member in _members(thing)]
    return found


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
    if isinstance(thing, FunctionType):
        with contextlib.suppress(ValueError):  # a variable that has no value yet
            names = inspect.getclosurevars(thing)
            used = {**names.globals, **names.nonlocals}
            return [used[name] for name in sorted(used)]  # their order varies between processes
        return ()
    return [*getattr(thing, "__dict__", {}).values(), *_methods(thing, "__getitem__", "__call__")]


def _methods(thing: object, *names: str) -> list[FunctionType]:
    methods = (getattr(type(thing), name, None) for name in names)
    return [method for method in methods if isinstance(method, FunctionType)]
