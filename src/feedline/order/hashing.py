"""The integer hash behind every draw. Changing it changes every stream, so it never changes."""

from functools import lru_cache
from hashlib import blake2b

MASK = (1 << 64) - 1


def fold(key: int, value: int) -> int:
    """A 64-bit key that depends on both `key` and `value`, and is unrelated to its neighbours.

    This is the `value`-th output of the SplitMix64 generator (Steele, Lea and Flood, 2014) whose
    state is `key`. Since `key` is itself a hash, (key, 1) and (key + 1, 0) do not meet.
    """
    x = (key + (value + 1) * 0x9E3779B97F4A7C15) & MASK
    x = ((x ^ (x >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    x = ((x ^ (x >> 27)) * 0x94D049BB133111EB) & MASK
    return x ^ (x >> 31)


#: `fold` for arguments that recur all through a pass. It holds those of a few million records.
recurring_fold = lru_cache(maxsize=1 << 14)(fold)


def key_of(*parts: str | int) -> int:
    """A 64-bit key for a tuple of names and numbers."""
    text = "\0".join(map(str, parts)).encode("utf-8", "surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=8).digest())
