"""Making the user's own random code a function of the sample."""

import contextlib
import random
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sized
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from feedline.errors import FeedlineError
from feedline.system.reachable import reachable

_SEED: ContextVar[int | None] = ContextVar("sample seed", default=None)
_OWNED: ContextVar[bool] = ContextVar("within own_generators", default=False)
_SCRAMBLE = 0x9E3779B97F4A7C15  # odd, so that multiplying by it keeps 64-bit numbers apart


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


class PrivateGenerators:
    """The generators of Python's, NumPy's and torch's that an object of the user's holds."""

    def __init__(self, owner: object) -> None:
        import torch

        self._owner = owner
        shared = (random.seed.__self__, np.random.mtrand._rand, torch.default_generator)  # type: ignore[attr-defined]
        kinds = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)
        # A pipeline is not searched, since `set_random_seed` looks after its generators.
        found = reachable(owner, lambda each: isinstance(each, kinds) or _has_set_random_seed(each))
        self._generators = [
            each
            for each in found
            if isinstance(each, kinds) and not (each in shared or type(each) is random.SystemRandom)
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return PrivateGenerators, (self._owner,)  # another process has its own module-level objects

    @contextlib.contextmanager
    def seeded(self, key: int) -> Iterator[None]:
        """Afterwards they are as before, since the rest of the program may draw from them too."""
        with contextlib.ExitStack() as restore:
            for number, generator in enumerate(self._generators, 1):
                restore.callback(_reseed(generator, (key + number) * _SCRAMBLE % 2**64))
            yield


def _reseed(generator: Any, seed: int) -> Callable[[], Any]:
    """Seed it in place. Calling the result undoes that."""
    if isinstance(generator, random.Random):
        undo = partial(generator.setstate, generator.getstate())
        generator.seed(seed)
    elif isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        undo = partial(setattr, bits, "state", bits.state)
        bits.state = type(bits)(seed).state
    elif isinstance(generator, np.random.RandomState):
        undo = partial(generator.set_state, generator.get_state(legacy=False))
        if (kind := type(generator._bit_generator)) is np.random.MT19937:
            generator.seed(seed >> 32)
        else:  # which `seed` refuses
            generator.set_state(np.random.RandomState(kind(seed)).get_state(legacy=False))
    else:
        undo = partial(generator.set_state, generator.get_state())
        generator.manual_seed(seed)
    return undo


class SeededDataset:
    """A map-style dataset whose items depend on the sample's key and on no earlier call."""

    def __init__(self, dataset: Any) -> None:
        from torch.utils.data import IterableDataset

        if isinstance(dataset, str):  # which has a length and items too
            raise FeedlineError(
                f'"{dataset}" is text, not a dataset. For files, give the loader an `fl.Plan`.'
            )
        indexed = hasattr(dataset, "__getitem__") or hasattr(dataset, "__getitems__")
        sized = hasattr(dataset, "__len__")
        if not (indexed and sized) or isinstance(dataset, IterableDataset | type):
            raise FeedlineError(
                "A dataset must be an object with __len__ and __getitem__, which this "
                f"{type(dataset).__name__} is not."
            )
        self.dataset = dataset
        self._pipelines = list(reachable(dataset, _has_set_random_seed))
        self._generators: dict[int, PrivateGenerators] = {}  # by the id of an innermost dataset

    def __reduce__(self) -> tuple[Any, ...]:
        return SeededDataset, (self.dataset,)  # another process has its own module-level objects

    def item(self, index: int, key: int) -> Any:
        # Only the dataset that makes the item is seeded; there may be thousands of others.
        inner, inner_index = _innermost(self.dataset, index)
        if id(inner) not in self._generators:
            self._generators[id(inner)] = PrivateGenerators(inner)
        seed_globals(key)
        with self._generators[id(inner)].seeded(key):
            for number, pipeline in enumerate(self._pipelines, 1):
                _seed_pipeline(pipeline, (sample_seed() + number) % 2**32)
            return _fetch(inner, inner_index)


def _has_set_random_seed(thing: Any) -> bool:
    return callable(getattr(type(thing), "set_random_seed", None))


def _seed_pipeline(pipeline: Any, seed: int) -> None:
    if hasattr(pipeline, "py_random") and hasattr(pipeline, "set_random_state"):
        # Albumentations' `set_random_seed` gives every transform of a pipeline the same numbers,
        # so that two flips would always happen together. One shared generator keeps them apart.
        pipeline.set_random_state(np.random.default_rng(seed), random.Random(seed))
    else:
        pipeline.set_random_seed(seed)


def _innermost(dataset: Any, index: int) -> tuple[Any, int]:
    """Through torch's wrappers; not through subclasses, which may do more than pass an index on."""
    from torch.utils.data import ConcatDataset, Subset

    if type(dataset) is Subset:
        return _innermost(dataset.dataset, dataset.indices[index])
    if type(dataset) is ConcatDataset and isinstance(index, int | np.integer) and index >= 0:
        part = bisect_right(dataset.cumulative_sizes, index)
        first = dataset.cumulative_sizes[part - 1] if part else 0
        return _innermost(dataset.datasets[part], index - first)
    return dataset, index


def _fetch(dataset: Any, index: int) -> Any:
    if not hasattr(dataset, "__getitems__"):
        return dataset[index]
    if hasattr(dataset, "__getitem__"):
        with contextlib.suppress(NotImplementedError):  # as torch's `Dataset` raises
            return dataset[index]
    items = dataset.__getitems__([index])  # one at a time, since each has its own seed
    if isinstance(items, Mapping) or not isinstance(items, Sized) or len(items) != 1:
        raise FeedlineError(
            f"{type(dataset).__name__}.__getitems__ must return a list with one item for each "
            "index. Put the items together in a `collate_fn`."
        )
    return next(iter(items))  # type: ignore[call-overload]
