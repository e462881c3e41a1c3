"""Validation records that are served in pieces, as a long video is in clips."""

from bisect import bisect_right
from itertools import accumulate

from feedline.errors import BadRecordError
from feedline.sources.subset import SourceSubset


class Pieces:
    """Numbers the pieces of a source's records, which have `length` items each if that is given."""

    def __init__(self, subset: SourceSubset, length: int | None) -> None:
        self._starts: range | list[int] = range(len(subset) + 1)
        if length:
            counts = (_count(subset, record, length) for record in range(len(subset)))
            self._starts = [0, *accumulate(counts)]

    def __len__(self) -> int:
        return self._starts[-1]

    def locate(self, number: int) -> tuple[int, int]:
        """The record, and which of its pieces this is."""
        record = bisect_right(self._starts, number) - 1
        return record, number - self._starts[record]


def _count(subset: SourceSubset, record: int, length: int) -> int:
    try:
        return -(-len(subset.draw(record, 0)) // length)
    except BadRecordError:  # it is served all the same, and so reported and counted as skipped
        return 1
