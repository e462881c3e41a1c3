"""One source as an endless series of passes over its records."""

from collections.abc import Sequence
from decimal import Context, Decimal

import numpy as np
from numpy.typing import NDArray

from feedline.order.hashing import fold, key_of, recurring_fold
from feedline.order.interleave import Interleave
from feedline.order.permutation import permute


class Passes:
    """Each pass serves every record once, in its own order."""

    def __init__(self, seed: int, name: str, length: int) -> None:
        self.name = name
        self.length = length
        self._order_key = key_of("order", seed, name)
        self._sample_key = key_of("sample", seed, name)

    def at(self, served: int) -> tuple[int, int]:
        """The record that follows the first `served`, and the key of its random numbers."""
        number, record = self._locate(served)
        return record, fold(recurring_fold(self._sample_key, number), record)

    def pick(self, key: int) -> int:
        """A record at random, as often as it is served."""
        return key * self.length >> 64

    def _locate(self, served: int) -> tuple[int, int]:
        number, index = divmod(served, self.length)
        return number, permute(index, self.length, recurring_fold(self._order_key, number))


class BalancedPasses(Passes):
    """Each class has its own passes, and a share in proportion to count^(1 − balance)."""

    def __init__(self, seed: int, name: str, labels: NDArray[np.integer], balance: float) -> None:
        super().__init__(seed, name, len(labels))
        self._members = np.argsort(labels, kind="stable")
        counts = np.bincount(labels)
        self._counts: list[int] = counts[counts > 0].tolist()
        self._starts: list[int] = np.cumsum([0, *self._counts]).tolist()
        self._classes = Interleave(_class_shares(self._counts, balance))

    def pick(self, key: int) -> int:
        lane = self._classes.pick(key)
        return int(self._members[self._starts[lane] + fold(key, 0) % self._counts[lane]])

    def _locate(self, served: int) -> tuple[int, int]:
        lane, served = self._classes.at(served)
        number, index = divmod(served, self._counts[lane])
        index = permute(index, self._counts[lane], fold(fold(self._order_key, lane), number))
        return number, int(self._members[self._starts[lane] + index])


def _class_shares(counts: Sequence[int], balance: float) -> list[int]:
    """To nine places, in decimal arithmetic: a float's power differs between C libraries."""
    context = Context(prec=30)
    power = context.subtract(1, Decimal(repr(balance)))
    shares = {n: round(context.power(n, power).scaleb(9, context)) for n in set(counts)}
    return [shares[count] for count in counts]
