"""An image's size and orientation, and remembering them for files that are known to be sound."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

from feedline.storage.files import contents_key
from feedline.system.memory import SharedBlock
from feedline.system.table import SharedTable

CHECKSUM = (1 << 19) - 1  #: the bits of a JPEG's digest that are kept


class ImageHeader(NamedTuple):
    """An image's size as stored, and the EXIF orientation (1 to 8) that makes it upright."""

    height: int
    width: int
    orientation: int

    @property
    def size(self) -> tuple[int, int]:
        """Upright (height, width)."""
        return (self.width, self.height) if self.orientation > 4 else (self.height, self.width)


class Verified(NamedTuple):
    header: ImageHeader
    is_jpeg: bool
    checksum: int


class VerifiedHeaders:
    """The headers of image files that this job has found sound, shared by a machine's workers.

    With these a picture in the memory cache needs no read. A value holds 20 bits for each side,
    4 for the orientation, 1 for a JPEG, and 19 of a checksum of a JPEG's bytes.
    """

    BYTES = SharedTable.BYTES

    def __init__(self, block: SharedBlock) -> None:
        self._table = SharedTable(block)

    def get(self, key: int) -> Verified | None:
        if not (value := self._table.get(key)):
            return None
        header = ImageHeader(value >> 44, value >> 24 & 0xFFFFF, value >> 20 & 15)
        return Verified(header, bool(value >> 19 & 1), value & CHECKSUM)

    def put(self, key: int, verified: Verified) -> None:
        (height, width, orientation), is_jpeg, checksum = verified
        self._table.put(
            key, height << 44 | width << 24 | orientation << 20 | is_jpeg << 19 | checksum
        )


_VERIFIED: ContextVar[VerifiedHeaders | None] = ContextVar("verified headers", default=None)


@contextlib.contextmanager
def knowing(verified: VerifiedHeaders | None) -> Iterator[None]:
    """Within this, `known_header` answers from `verified`."""
    token = _VERIFIED.set(verified)
    try:
        yield
    finally:
        _VERIFIED.reset(token)


def known_header(file: str) -> ImageHeader | None:
    verified = _VERIFIED.get()
    known = verified and verified.get(contents_key(file))
    return known.header if known else None
