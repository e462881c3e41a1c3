"""A keyed shuffle that is computed one index at a time."""

from functools import lru_cache
from math import isqrt

from feedline.order.hashing import fold, recurring_fold

_SMALL = 64  # a Feistel network over so few values is visibly uneven
_ROUNDS = 6


def permute(index: int, length: int, key: int) -> int:
    """The `index`-th value of the permutation of `range(length)` that `key` selects."""
    if length <= _SMALL:
        return _sorted_by_hash(length, key)[index]
    side = isqrt(length - 1) + 1
    # A Feistel network permutes side² values. Repeating it until it lands below `length`
    # permutes those alone.
    while True:
        left, right = divmod(index, side)
        for round_ in range(_ROUNDS):
            left, right = right, (left + recurring_fold(key, right * _ROUNDS + round_)) % side
        index = left * side + right
        if index < length:
            return index


@lru_cache(maxsize=1024)
def _sorted_by_hash(length: int, key: int) -> bytes:
    return bytes(sorted(range(length), key=lambda index: fold(key, index)))
