"""Making one sample of a plan, whatever bad records it meets."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np
from numpy.random import Generator

from feedline.errors import BadRecordError, FeedlineError
from feedline.loader.building.builder import BadRecord, BatchBuffer
from feedline.loader.recipes.recipe import Sample
from feedline.order.hashing import fold
from feedline.order.stream import Draw
from feedline.sources.subset import SourceSubset

_REPLACEMENT, _PARTNER, _RANDOM = range(3)  # the uses of a sample's key
_REDRAWS = 1000
_ANY_SEED = np.random.SeedSequence(0)  # making one is most of the cost of a generator


def too_many_bad(bad: int, length: int) -> bool:
    """The safety stop: something is wrong with the source, not with a few of its files."""
    return bad > 5 and bad * 100 > length


def seed_generator(rng: Generator, key: int) -> None:
    """Ten times quicker than making a new generator for each sample."""
    state = {"state": fold(key, _RANDOM) << 64 | key, "inc": 2 * key + 1}
    rng.bit_generator.state = {
        "bit_generator": "PCG64",
        "state": state,
        "has_uint32": 0,
        "uinteger": 0,
    }


def new_generator() -> Generator:
    return Generator(np.random.PCG64(_ANY_SEED))


class Draws:
    """The records of one sample: its own, and partners on demand.

    A bad record may show only when its pixels are painted. The sample is then begun again, and the
    same draws pass over the records now known to be bad. So the result is what it would have been
    had they been known from the start, and does not depend on when each was found.
    """

    def __init__(
        self,
        draw: Draw,
        subsets: Sequence[SourceSubset],
        buffer: BatchBuffer,
        replacement: Callable[[int, int], int] | None,
        partner: Callable[[int], Draw],
        piece: int = 0,
    ) -> None:
        self.bad: list[BadRecord] = []
        self._draw, self._subsets, self._buffer, self._piece = draw, subsets, buffer, piece
        self._replacement, self._partner = replacement, partner
        self._training = replacement is not None
        self._by_file: dict[str | None, Draw] = {}
        self._latest = draw

    def own(self) -> Sample | None:
        """Begin the sample. None if its record is bad and is not to be replaced."""
        self._by_file, self._partners = {}, count()
        if not self.bad:
            return self._fetch(self._draw)
        source, record, key = self._draw
        for attempt in range(_REDRAWS):
            if not self._is_bad(source, record):
                return self._fetch(Draw(source, record, key))
            if self._replacement is None:
                return None
            record = self._replacement(source, fold(fold(key, _REPLACEMENT), attempt))
        raise self._hopeless()

    def partner(self) -> Sample:
        for _ in range(_REDRAWS):
            draw = self._partner(fold(fold(self._draw.key, _PARTNER), next(self._partners)))
            if not self._is_bad(draw.source, draw.record):
                return self._fetch(draw)
        raise self._hopeless()

    def foreseen(self, partners: int) -> Iterator[tuple[SourceSubset, int, int]]:
        """Subset, record and key of its own draw and the first `partners`, if none is bad."""
        key = fold(self._draw.key, _PARTNER)
        for draw in (self._draw, *(self._partner(fold(key, n)) for n in range(partners))):
            yield self._subsets[draw.source], draw.record, draw.key

    def blame(self, error: BadRecordError) -> None:
        """Note the record whose file, or whose folder of files, raised `error`."""
        source, record, _ = self._by_file.get(error.file, self._latest)
        self.bad.append(BadRecord(source, record, str(error)))
        subset = self._subsets[source]
        if self._training and too_many_bad(len(self.bad), len(subset)):
            raise self._hopeless()

    def _fetch(self, draw: Draw) -> Sample:
        self._buffer.mark(draw)
        self._latest = draw
        subset = self._subsets[draw.source]
        record = subset.draw(draw.record, draw.key)
        self._by_file[record.file] = draw
        return Sample(record, subset, draw.record, self._training, self._piece)

    def _is_bad(self, source: int, record: int) -> bool:
        return bool(self.bad) and any(bad[:2] == (source, record) for bad in self.bad)

    def _hopeless(self) -> FeedlineError:
        return FeedlineError(
            f"Too many records of {self._subsets[self.bad[-1].source].name} cannot be decoded, "
            f"among them {self.bad[-1].message}. `feedline check` lists them all."
        )
