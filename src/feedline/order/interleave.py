"""An even, endless interleaving of several lanes in exact proportions."""

from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate
from math import gcd, lcm


class Interleave:
    """Deals positions 0, 1, 2, … to lanes by their `shares`, some of which may be 0.

    The lanes are halved again and again. Of its first n positions, each group gives its left half
    that half's exact share, rounded. So a lane's count is never further from its exact share than
    half the number of halvings, and it is exact whenever all the exact shares are whole.
    """

    def __init__(self, shares: Sequence[Fraction | int]) -> None:
        common = lcm(*(share.denominator for share in shares))
        whole = [int(share * common) for share in shares]
        divisor = gcd(*whole)
        self.shares = [share // divisor for share in whole]  #: in lowest terms
        # Empty lanes take no part, so that adding one changes nothing for the others.
        self._lanes = [lane for lane, share in enumerate(whole) if share]
        self._edges = [0, *accumulate(self.shares[lane] for lane in self._lanes)]

    def at(self, position: int) -> tuple[int, int]:
        """The lane of `position`, and how many earlier positions that lane had."""
        low, high = 0, len(self._lanes)
        while high - low > 1:
            middle = (low + high) // 2
            left = self._left(position, low, middle, high)
            if self._left(position + 1, low, middle, high) > left:
                position, high = left, middle
            else:
                position, low = position - left, middle
        return self._lanes[low], position

    def counts(self, positions: int) -> list[int]:
        """How many of the first `positions` each lane has."""
        counts = [0] * len(self.shares)
        groups = [(positions, 0, len(self._lanes))]
        for count, low, high in groups:
            if high - low == 1:
                counts[self._lanes[low]] = count
            else:
                middle = (low + high) // 2
                left = self._left(count, low, middle, high)
                groups += [(left, low, middle), (count - left, middle, high)]
        return counts

    def pick(self, key: int) -> int:
        """A lane at random, in proportion to the shares, from a 64-bit key."""
        return self._lanes[bisect_right(self._edges, key * self._edges[-1] >> 64) - 1]

    def _left(self, count: int, low: int, middle: int, high: int) -> int:
        edges = self._edges
        total = edges[high] - edges[low]
        return (2 * count * (edges[middle] - edges[low]) + total) // (2 * total)
