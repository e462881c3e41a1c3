"""Validation records that are served in pieces, as a long video is in clips."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from feedline.errors import BadRecordError
from feedline.sources.subset import SourceSubset


class Pieces:
    """Numbers the pieces of a source's records. `count` is as from `Recipe.pieces`."""

    def __init__(self, subset: SourceSubset, count: int | Callable[[Any], int]) -> None:
        if isinstance(count, int):
            self._starts: range | list[int] = range(0, count * len(subset) + 1, count)
        else:
            counts = (_count(subset, record, count) for record in range(len(subset)))
            self._starts = [0, *accumulate(counts)]

    def __len__(self) -> int:
        return self._starts[-1]

    def locate(self, number: int) -> tuple[int, int]:
        """The record, and which of its pieces this is."""
        record = bisect_right(self._starts, number) - 1
        return record, number - self._starts[record]


def _count(subset: SourceSubset, record: int, count: Callable[[Any], int]) -> int:
    try:
        return count(subset.draw(record, 0))
    except BadRecordError:  # it is served all the same, and so reported and counted as skipped
        return 1
