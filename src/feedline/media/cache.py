"""The bounded cache of decoded pixels that all workers and ranks of a machine share.

Under a shuffled order every entry is as likely to be needed as any other, so the cache fills once
and then keeps what it has. Each new stage starts a *generation*, in which one sweep over the arena
may replace the entries that the stage has not used. An entry that was fetched in the current
generation stays put until the next, so readers use the shared bytes without copying or locking.

The block holds, in 64-bit words: a header, a table of (key, position), and the arena. An entry in
the arena is 8 words (key, span, generation, dtype, four dimensions) followed by its data.
"""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.system.memory import SharedBlock

_GENERATION, _SWEEP, _TOP, _BUSY_UNTIL, _STAGES, _HEADER = 0, 1, 2, 3, 8, 64
_KEY, _SPAN, _USED, _DTYPE, _SHAPE, _ENTRY = 0, 1, 2, 3, 4, 8
_WRITING = (1 << 64) - 1  # in place of a generation: never replaced
_PROBES = 16
_LONGEST_WRITE = 10**7  # nanoseconds after which a writer, who may have been killed, is ignored
SMALLEST = 1 << 16  # bytes
GRACE = 0.1  # seconds by which a process's writes may exceed their share of its time


class PixelCache:
    """Non-empty arrays of up to four dimensions by non-zero 64-bit key, within `block`.

    It holds at most one for every `bytes_per_slot` of the block.
    """

    def __init__(self, block: SharedBlock, bytes_per_slot: int = 2048) -> None:
        self.block, self._bytes_per_slot = block, bytes_per_slot
        self._words = memoryview(block.buffer)[: block.size // 8 * 8].cast("Q")
        self._readonly = memoryview(block.buffer).toreadonly()
        self._slots = block.size // bytes_per_slot
        self._arena = _aligned(_HEADER + 2 * (self._slots + _PROBES))
        self._excess, self._asked = 0.0, time.monotonic()  # seconds, of this process

    def __reduce__(self) -> tuple[Any, ...]:
        return PixelCache, (self.block, self._bytes_per_slot)

    @property
    def generation(self) -> int:
        """Arrays from `get` are intact for as long as this number has not changed."""
        return self._words[_GENERATION]

    @property
    def is_empty(self) -> bool:
        return not self._words[_TOP]

    def begin(self, stage: int) -> None:
        """Let entries make way for the stage with this key, unless it has begun already."""
        words = self._words
        if stage not in words[_STAGES:_HEADER]:
            with self.block.locked():
                if stage not in words[_STAGES:_HEADER]:
                    words[_GENERATION] += 1
                    words[_SWEEP] = 0
                    words[_STAGES + words[_GENERATION] % (_HEADER - _STAGES)] = stage

    def get(self, key: int) -> NDArray[Any] | None:
        """A read-only view of the array stored under `key`."""
        words = self._words
        at = self._find(key)
        if not at:
            return None
        if words[at + _USED] != words[_GENERATION]:
            with self.block.locked():
                if words[at + _KEY] != key:
                    return None
                words[at + _USED] = words[_GENERATION]
        entry = words[at : at + _ENTRY].tolist()
        if words[at + _KEY] != key:  # replaced under us, by a generation that began just now
            return None
        shape = tuple(filter(None, entry[_SHAPE:]))
        return np.ndarray(shape, chr(entry[_DTYPE]), self._readonly, (at + _ENTRY) * 8)

    def has_room(self, nbytes: int) -> bool:
        """Whether `put` may still find a place for an array of this size."""
        words, span = self._words, _span(nbytes)
        return self._arena + words[_TOP] + span <= len(words) or words[_SWEEP] + span <= words[_TOP]

    def has_time(self, share: float) -> bool:
        """Whether this process's recent writes have taken no more than `share` of its time.

        They take more where fresh memory is slow, as in a virtual machine whose host must first
        provide it. A page then costs ten times as much, and a picture more than its decode.
        """
        now = time.monotonic()
        self._excess, self._asked = max(0, self._excess - share * (now - self._asked)), now
        return self._excess < GRACE

    def put(self, key: int, array: NDArray[Any]) -> bool:
        """Keep a copy of `array` if there is room, and say whether this call did."""
        if not self.has_room(array.nbytes):
            return False
        words = self._words
        with self.block.locked():
            at = 0 if self._find(key) else self._reserve(_span(array.nbytes))
        if not at:
            return False
        words[at + _DTYPE] = ord(array.dtype.char)
        for axis in range(4):
            words[at + _SHAPE + axis] = array.shape[axis] if axis < array.ndim else 0
        began = time.thread_time()
        self._write((at + _ENTRY) * 8, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        self._excess += time.thread_time() - began
        with self.block.locked():
            words[at + _USED] = words[_GENERATION]
            for slot in self._probes(key):
                if not words[slot] or words[words[slot + 1] + _KEY] != words[slot]:
                    words[at + _KEY], words[slot + 1], words[slot] = key, at, key
                    return True
        return False

    def _write(self, offset: int, data: memoryview) -> None:
        """Nobody waits for another's `write`. Two who start at the same moment only lose time."""
        words, now = self._words, time.monotonic_ns()
        if now < words[_BUSY_UNTIL]:
            self.block.copy(offset, data)
            return
        words[_BUSY_UNTIL] = now + _LONGEST_WRITE
        self.block.write(offset, data)
        words[_BUSY_UNTIL] = 0

    def _probes(self, key: int) -> range:
        first = _HEADER + 2 * (key % self._slots)
        return range(first, first + 2 * _PROBES, 2)

    def _find(self, key: int) -> int:
        """The entry's position, or 0. Slots of replaced entries stay, and fail the last check."""
        words = self._words
        for slot in self._probes(key):
            if not words[slot]:
                break
            if words[slot] == key and words[(at := words[slot + 1]) + _KEY] == key:
                return at
        return 0

    def _reserve(self, span: int) -> int:
        """The position of `span` words: fresh ones, or else a run of unused entries, or 0."""
        words = self._words
        top = self._arena + words[_TOP]
        if top + span <= len(words):
            self._mark(top, span, _WRITING)
            words[_TOP] += span
            return top
        start = end = self._arena + words[_SWEEP]
        while end - start < span and end < top:
            in_use = words[end + _USED] >= words[_GENERATION]
            end += words[end + _SPAN]
            if in_use:
                start = end
        if end - start < span:
            words[_SWEEP] = words[_TOP]
            return 0
        at = start
        while at < end:
            words[at + _KEY] = 0
            at += words[at + _SPAN]
        # One store joins the run and one splits it, so a kill never leaves the chain broken.
        self._mark(start, end - start, _WRITING)
        if end - start > span:
            self._mark(start + span, end - start - span, 0)
            words[start + _SPAN] = span
        words[_SWEEP] = start + span - self._arena
        return start

    def _mark(self, at: int, span: int, used: int) -> None:
        words = self._words
        words[at + _KEY], words[at + _SPAN], words[at + _USED] = 0, span, used


def _aligned(words: int) -> int:
    return -(-words // _ENTRY) * _ENTRY


def _span(nbytes: int) -> int:
    return _ENTRY + _aligned(-(-nbytes // 8))
