"""Remembering why a file is bad, so that it is not decoded again each time it is met."""

import contextlib
from collections.abc import Iterator
from hashlib import blake2b

from feedline.errors import BadRecordError
from feedline.storage.files import confirm_bytes
from feedline.system.memory import SharedBlock

_SLOTS, _PROBES, _SLOT, _CHECK = 8192, 4, 256, 8  # the last two in bytes


class Faults:
    """Reasons by `file_key`, so a mended file is read again. Without a `block`, for one process.

    The table may forget. A slot is a digest of the key and the reason, and then the reason, so one
    that two writers tore matches no key and needs no lock.
    """

    BYTES = _SLOT * (_SLOTS + _PROBES)

    def __init__(self, block: SharedBlock | None = None) -> None:
        self._block = block
        self._bytes = memoryview(block.buffer if block else bytearray(self.BYTES))

    def __reduce__(self) -> tuple[type["Faults"], tuple[SharedBlock | None]]:
        return Faults, (self._block,)

    @contextlib.contextmanager
    def remembering(self, key: int, file: str) -> Iterator[None]:
        """Note a `BadRecordError` from the body, and next time raise it in the body's place."""
        slots = self._slots(key)
        for slot in map(bytes, slots):
            text = slot[_CHECK:].rstrip(b"\0")
            if text and slot[:_CHECK] == _digest(key, text):
                raise BadRecordError(file, text.decode(errors="ignore"))
        try:
            yield
        except BadRecordError as error:
            confirm_bytes()
            text = error.reason.encode(errors="replace")[: _SLOT - _CHECK].rstrip(b"\0")
            free = next((slot for slot in slots if not slot[_CHECK]), slots[0])
            free[:] = (_digest(key, text) + text).ljust(_SLOT, b"\0")
            raise

    def _slots(self, key: int) -> list[memoryview]:
        first = key % _SLOTS
        return [self._bytes[at * _SLOT : (at + 1) * _SLOT] for at in range(first, first + _PROBES)]


def _digest(key: int, text: bytes) -> bytes:
    return blake2b(key.to_bytes(8) + text, digest_size=_CHECK).digest()
