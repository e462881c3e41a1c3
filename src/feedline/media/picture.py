"""Pixels that are decoded only when they are needed, and only as far as they are needed."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

import numpy as np

from feedline.errors import BadRecordError
from feedline.media import image, jpeg
from feedline.media.cache import PixelCache
from feedline.media.deep import Range
from feedline.media.faults import Faults
from feedline.media.header import CHECKSUM, Verified, VerifiedHeaders
from feedline.media.image import ImageHeader, Pixels
from feedline.media.jpeg import Region
from feedline.media.verdicts import Verdicts, digest_of
from feedline.order.hashing import fold, key_of
from feedline.storage.files import contents_key, note_kept, read_bytes
from feedline.system.table import SharedTable

#: How much of a worker's time may go into fresh memory for JPEGs: on a file's first visit, and on
#: later ones, when the cache's hits have made time. A JPEG that has to wait is decoded in part.
FIRST_SHARE, LATER_SHARE = 0.2, 0.5


class Picture(Protocol):
    """What a tile is painted from."""

    header: ImageHeader

    def scale(self, coarsest: int) -> int:
        """The scale to ask `pixels` for, where `coarsest` (1, 2, 4 or 8) would do."""

    def pixels(self, scale: int, region: Callable[[], Region]) -> Pixels:
        """The picture as stored, at 1/`scale`. Only `region()` of it need be filled in."""

    def verify(self) -> None:
        """Raise `BadRecordError` if `pixels` would. For a picture that ends up out of sight."""


class Decoded:
    """A picture that is in memory already."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels
        self.header = ImageHeader(pixels.shape[0], pixels.shape[1], orientation=1)

    def scale(self, coarsest: int) -> int:
        return 1

    def pixels(self, scale: int, region: Callable[[], Region]) -> Pixels:
        return self._pixels

    def verify(self) -> None:
        pass


class MediaStore:
    """What a machine remembers of the files it has decoded. No part can change a byte."""

    def __init__(
        self,
        cache: PixelCache | None = None,
        verified: VerifiedHeaders | None = None,
        faults: Faults | None = None,
        keys: SharedTable | None = None,
        verdicts: Verdicts | None = None,
    ) -> None:
        self.cache = cache
        self.verified = verified
        self.faults = faults
        self.keys = keys  #: for the `Reader`
        self.verdicts = verdicts
        self.fills_at_once = False  #: whatever fresh memory costs; for timing a full cache


class ImageFile:
    """A picture in a file. Raises `BadRecordError`, here or later, if it cannot be decoded.

    An `exact` one is never decoded at a reduced scale, so it paints what its whole decode would.
    """

    def __init__(
        self, file: str, store: MediaStore, exact: bool = False, range: Range | None = None
    ) -> None:
        self._file, self._store, self.exact, self._range = file, store, exact, range
        self._key = contents_key(file)
        self._cached_as = key_of(self._key, repr(range)) if range else self._key
        self._data: bytes | None = None
        self._jpeg: jpeg.Header | None = None
        self._verified = known = store.verified.get(self._key) if store.verified else None
        self.header, self._is_jpeg = known[:2] if known else self._inspect()

    def scale(self, coarsest: int) -> int:
        return coarsest if self._is_jpeg and not self.exact else 1

    def pixels(self, scale: int, region: Callable[[], Region]) -> Pixels:
        cache = self._store.cache
        if cache and (cached := cache.get(fold(self._cached_as, scale))) is not None:
            note_kept(self._file)
            return cached
        if self._is_jpeg and not (cache and self._is_wanted_in(cache, scale)):
            return self._decode_jpeg(scale, region())
        pixels = self._decode_jpeg(scale, None) if self._is_jpeg else self._decode_other()
        if cache and cache.put(fold(self._cached_as, scale), pixels):
            note_kept(self._file)
        return pixels

    def paint_once(self, salt: int, paint: Callable[[Pixels], None], out: Pixels) -> None:
        """`paint(out)`, which is cached under `salt` in place of the picture that it reads."""
        store, key = self._store, fold(self._cached_as, salt)
        if store.cache and (cached := store.cache.get(key)) is not None:
            out[...] = cached
            note_kept(self._file)
            return
        self._store = MediaStore(None, store.verified, store.faults, verdicts=store.verdicts)
        paint(out)
        self._store = store
        if store.cache and store.cache.put(key, out):
            note_kept(self._file)

    def verify(self) -> None:
        if self._verified:
            return
        if self._is_jpeg:
            self._decode_jpeg(8, (0, 0, 0, 0))
        else:
            self._decode_other()

    def _is_wanted_in(self, cache: PixelCache, scale: int) -> bool:
        share = LATER_SHARE if self._verified else FIRST_SHARE
        has_room = cache.has_room(3 * self.header.height * self.header.width // scale**2)
        return has_room and (self._store.fills_at_once or cache.has_time(share))

    def _decode_jpeg(self, scale: int, region: Region | None) -> Pixels:
        data, verdicts = self._bytes(), self._store.verdicts
        if not (header := self._jpeg or jpeg.read_header(data)):
            raise BadRecordError(self._file, "it is not an image")
        digest = digest_of(data)
        # The bytes of a sound file may still have been damaged on their way here.
        is_sound = bool(self._verified and self._verified.checksum == digest & CHECKSUM)
        known = verdicts.get(digest, len(data), is_sound) if verdicts else b"" if is_sound else None
        with self._remembering() if known is None else nullcontext():
            pixels, entries = image.decode_jpeg(data, header, self._file, scale, region, known)
        if verdicts and known is None:
            verdicts.put(digest, len(data), entries)
        if not is_sound:
            self._note_sound(digest & CHECKSUM)
        return pixels

    def _decode_other(self) -> Pixels:
        with self._remembering():
            pixels = image.decode(self._bytes(), self._file, range=self._range)
        self._note_sound(0)
        return np.ascontiguousarray(pixels)

    def _remembering(self) -> AbstractContextManager[None]:
        """Only around a decode, or a sample would meet its bad records in another order later."""
        faults = self._store.faults
        return faults.remembering(self._key, self._file) if faults else nullcontext()

    def _note_sound(self, checksum: int) -> None:
        self._verified = Verified(self.header, self._is_jpeg, checksum)
        if self._store.verified:
            self._store.verified.put(self._key, self._verified)

    def _inspect(self) -> tuple[ImageHeader, bool]:
        header, self._jpeg = image.inspect(self._bytes(), self._file)
        return header, self._jpeg is not None

    def _bytes(self) -> bytes:
        if self._data is None:
            self._data = read_bytes(self._file)
        return self._data
