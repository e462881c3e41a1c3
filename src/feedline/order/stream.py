"""From a step to the records of its batch."""

from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

from feedline.order.hashing import fold
from feedline.order.interleave import Interleave
from feedline.order.passes import Passes
from feedline.order.timeline import Length, Timeline


class Draw(NamedTuple):
    """One sample: a record of a source, and the key of its random numbers."""

    source: int
    record: int
    key: int


def rank_slice(count: int, rank: int, world_size: int) -> range:
    """The `rank`-th contiguous slice of `count` positions. The first slices may be one longer."""
    each, extra = divmod(count, world_size)
    start = rank * each + min(rank, extra)
    return range(start, start + each + (rank < extra))


class TrainingStream:
    """Sources mixed in each stage's `shares`. A source carries on where it stood."""

    def __init__(
        self, sources: Sequence[Passes], timeline: Timeline, shares: Sequence[Sequence[Fraction]]
    ) -> None:
        self.sources = sources
        self.timeline = timeline
        self.mixes = [Interleave(stage_shares) for stage_shares in shares]
        self._served_before = [[0] * len(sources)]
        for stage, span in enumerate(timeline.spans[1:]):
            self._served_before.append(self._served(stage, span.first_step))

    def draws(self, step: int, rank: int = 0, world_size: int = 1) -> list[Draw]:
        stage = self.timeline.stage(step)
        span, before = self.timeline.spans[stage], self._served_before[stage]
        first = (step - span.first_step) * span.batch_size
        draws = []
        for offset in rank_slice(span.batch_size, rank, world_size):
            source, count = self.mixes[stage].at(first + offset)
            draws.append(Draw(source, *self.sources[source].at(before[source] + count)))
        return draws

    def served(self, step: int) -> list[int]:
        """How many samples each source has served before `step`."""
        return self._served(self.timeline.stage(step), step)

    def partner(self, stage: int, key: int) -> Draw:
        """A record from the stage's mixture, which does not count as served."""
        source = self.mixes[stage].pick(fold(key, 0))
        return Draw(source, self.sources[source].pick(fold(key, 1)), key)

    def _served(self, stage: int, step: int) -> list[int]:
        span = self.timeline.spans[stage]
        counts = self.mixes[stage].counts((step - span.first_step) * span.batch_size)
        return [a + b for a, b in zip(self._served_before[stage], counts, strict=True)]


class ValidationStream:
    """Every record of each source in turn, once. Keys are 0: they come from the records' ids.

    Without a `batch_size`, a step has one record for each rank.
    """

    def __init__(self, lengths: Sequence[int], batch_size: int | None) -> None:
        self._starts = [0, *accumulate(lengths)]
        self._batch_size = batch_size
        self.timeline = Timeline([Length(Fraction(self._starts[-1]), batch_size or 1, epochs=1)])

    def draws(self, step: int, rank: int = 0, world_size: int = 1) -> list[Draw]:
        positions = self._positions(step, rank, world_size)
        sources = (bisect_right(self._starts, position) - 1 for position in positions)
        return [Draw(s, p - self._starts[s], 0) for s, p in zip(sources, positions, strict=True)]

    def steps(self, rank: int, world_size: int) -> range:
        """Those in which the rank has records. It may have none in the last batch, or in any."""
        last = (self._starts[-1] - 1) // (self._batch_size or world_size)
        if not self._positions(0, rank, world_size):
            return range(0)
        return range(last + bool(self._positions(last, rank, world_size)))

    def _positions(self, step: int, rank: int, world_size: int) -> range:
        size = self._batch_size or world_size
        first = step * size
        offsets = rank_slice(max(0, min(size, self._starts[-1] - first)), rank, world_size)
        return range(first + offsets.start, first + offsets.stop)
