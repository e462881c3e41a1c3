"""A table of numbers that a machine's processes share without a lock."""

from typing import Any

from feedline.system.memory import SharedBlock


class SharedTable:
    """64-bit values by 64-bit key. It may forget.

    A slot is (key xor value, value), so one that two writers tore matches no key.
    """

    SLOTS = 1 << 21
    PROBES = 8
    BYTES = 16 * (SLOTS + PROBES)

    def __init__(self, block: SharedBlock) -> None:
        self._block = block
        self._words = memoryview(block.buffer).cast("Q")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._block,)

    def get(self, key: int) -> int:
        """0 if there is none."""
        at = self._slot(key)
        check, value = self._words[at], self._words[at + 1]
        return value if check ^ value == key else 0

    def put(self, key: int, value: int) -> None:
        at = self._slot(key)
        self._words[at], self._words[at + 1] = key ^ value, value

    def _slot(self, key: int) -> int:
        words, first = self._words, 2 * (key % self.SLOTS)
        for at in range(first, first + 2 * self.PROBES, 2):
            if words[at] ^ words[at + 1] in (0, key):
                return at
        return first
