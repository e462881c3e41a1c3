"""Making the user's own random code a function of the sample."""

import contextlib
import random
from collections.abc import Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import Any

import numpy as np

from feedline.errors import FeedlineError

_SEED: ContextVar[int | None] = ContextVar("sample seed", default=None)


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

    # Python and NumPy share an algorithm, so equal seeds could give them equal numbers.
    random.seed(key)
    np.random.seed([key >> 32, key & 0xFFFFFFFF, 0])  # noqa: NPY002
    torch.default_generator.manual_seed(key)
    _SEED.set(key >> 32)


@contextlib.contextmanager
def own_generators() -> Iterator[None]:
    """Give the user's code what it has in a worker, and the caller's state back afterwards.

    That includes one torch thread, since the rounding of a sum depends on how it is split.
    """
    import torch

    states = random.getstate(), np.random.get_state(), torch.get_rng_state()  # noqa: NPY002
    threads, seed = torch.get_num_threads(), _SEED.get()
    if threads > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        torch.set_rng_state(states[2])
        _SEED.set(seed)
        if threads > 1:
            torch.set_num_threads(threads)


def private_generators(dataset: object) -> list[Any]:
    """The objects in `dataset` that have `set_random_seed`, as Albumentations' transforms do.

    Looks through attributes, lists and dicts, and so through `Subset` and `ConcatDataset`.
    """
    found = []
    seen = set()
    pending = [(dataset, 0)]
    for thing, depth in pending:
        if id(thing) in seen or isinstance(thing, type | ModuleType):
            continue
        seen.add(id(thing))
        if callable(getattr(type(thing), "set_random_seed", None)):
            found.append(thing)
            if thing is not dataset:
                continue
        if isinstance(thing, dict | list | tuple):
            members = thing.values() if isinstance(thing, dict) else thing
            if len(thing) > 256:  # the records themselves
                continue
        else:
            members = getattr(thing, "__dict__", {}).values()
        if depth < 8:
            pending += [(member, depth + 1) for member in members]
    return found


class SeededDataset:
    """A map-style dataset whose items depend on the sample's key and on no earlier call."""

    def __init__(self, dataset: Any) -> None:
        if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
            raise FeedlineError(
                f"A dataset needs __len__ and __getitem__, which {type(dataset).__name__} lacks."
            )
        self.dataset = dataset
        self._generators = private_generators(dataset)

    def item(self, index: int, key: int) -> Any:
        seed_globals(key)
        for offset, generator in enumerate(self._generators):
            generator.set_random_seed((sample_seed() + offset) % 2**32)
        return self.dataset[index]
