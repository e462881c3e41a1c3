"""An image's size and orientation, and remembering them for files that are known to be sound."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

from feedline.storage.files import contents_key
from feedline.system.memory import SharedBlock
from feedline.system.table import SharedTable


class ImageHeader(NamedTuple):
    """An image's size as stored, and the EXIF orientation (1 to 8) that makes it upright."""

    height: int
    width: int
    orientation: int

    @property
    def size(self) -> tuple[int, int]:
        """Upright (height, width)."""
        return (self.width, self.height) if self.orientation > 4 else (self.height, self.width)


class VerifiedHeaders:
    """The headers of image files that were decoded whole once, shared by a machine's workers.

    Only these may be decoded in part, since a part could hide damage.
    """

    BYTES = SharedTable.BYTES

    def __init__(self, block: SharedBlock) -> None:
        self._table = SharedTable(block)

    def get(self, key: int) -> tuple[ImageHeader, bool] | None:
        """The file's header, and whether it is a JPEG."""
        if not (value := self._table.get(key)):
            return None
        return ImageHeader(value >> 36, value >> 8 & 0xFFFFFFF, value & 15), bool(value & 16)

    def put(self, key: int, header: ImageHeader, is_jpeg: bool) -> None:
        value = header.height << 36 | header.width << 8 | is_jpeg << 4 | header.orientation
        self._table.put(key, value)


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
    return known[0] if known else None
