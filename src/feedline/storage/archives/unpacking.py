"""Compressed data has no random access, so it is unpacked once into blocks in the disk cache."""

import bz2
import contextlib
import gzip
import logging
import lzma
import zlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from feedline.errors import FeedlineError
from feedline.storage.archives.faults import damaged
from feedline.storage.archives.scanning import Scan
from feedline.storage.disk_cache import DiskCache
from feedline.storage.place import Place, name_key
from feedline.storage.state import current

log = logging.getLogger("feedline")

BLOCK = (128 << 10) - 8  # bytes; with its checksum, an entry fills its blocks on the disk
_MAGIC = {b"\x1f\x8b\x08": "gzip", b"BZh": "bzip2", b"\xfd7zXZ\0": "xz"}
_OPEN: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_told: WeakKeyDictionary[DiskCache, set[str]] = WeakKeyDictionary()  # the datasets, by job


def compression_of(head: bytes) -> str:
    """Empty for none."""
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), "")


class NoRoomError(FeedlineError):
    """The disk cache cannot hold what has to be unpacked."""


class UnpackedPlace(Place):
    """A range of what its packing unpacks to. Its parts are such ranges too."""

    @property
    def size(self) -> int:
        return self.length

    @property
    def origin(self) -> Place:
        assert isinstance(self.packing, Unpacked)
        return self.packing.source.origin

    def part(self, offset: int, length: int) -> Place:
        return UnpackedPlace(self.file, self.version, self.offset + offset, length, self.packing)


@dataclass
class Unpacked:
    """The `Packing` of ranges within the compressed `source`."""

    address: str
    source: Place
    compression: str  #: from `compression_of`, or "deflate" for a member of a zip
    size: int = -1
    crc: int = 0  #: for "deflate", which has no checksum of its own

    @cached_property
    def whole(self) -> Place:
        source = self.source  # the version keeps its keys apart from those of the packed bytes
        return UnpackedPlace(source.file, f"unpacked {source.key}", 0, self.size, self)

    def read(self, place: Place, name: str) -> bytes:
        first, skip = divmod(place.offset, BLOCK)
        numbers = range(first, -(-(place.offset + place.length) // BLOCK))
        blocks = [memoryview(self._kept(number) or self._restore(number)) for number in numbers]
        if blocks:
            blocks[-1] = blocks[-1][: place.offset + place.length - numbers[-1] * BLOCK]
            blocks[0] = blocks[0][skip:]
        return b"".join(blocks)

    def verbatim(self, place: Place) -> Place:
        return place

    def ensure(self, size: int) -> None:
        """Unpack now what has gone of the first `size` bytes; a worker would take too long."""
        numbers = range(-(-size // BLOCK))
        for number in (*numbers[:: len(numbers) // 256 + 1], *numbers[-1:]):
            if not self._is_kept(number):
                self._restore(number)

    def can_be_kept(self) -> bool:
        """Unpack it if there is room for its `size`."""
        last = (self.size - 1) // BLOCK
        if not (self._is_kept(last) or current().disk_cache.can_fit(self.size)):
            return False
        try:
            self.ensure(self.size)
        except NoRoomError:  # another worker has taken it
            return False
        return True

    def blocks(self, scan: Scan) -> Generator[bytes, None, None]:
        """The unpacked bytes, from a scan of the source."""
        try:
            if self.compression == "deflate":
                yield from self._inflated(scan)
                return
            with _OPEN[self.compression](_Stream(scan)) as stream:
                yield from iter(lambda: stream.read(BLOCK), b"")
        except EOFError:
            raise damaged(self.address) from None
        except (OSError, zlib.error, lzma.LZMAError) as error:
            raise damaged(self.address, error) from error

    def keeping(self, scan: Scan) -> Generator[bytes, None, None]:
        """As `blocks`, and each is put in the disk cache."""
        cache, dataset = current().disk_cache, self._dataset
        if self.source.length > cache.bound:
            raise self._no_room()
        if dataset not in (told := _told.setdefault(cache, set())):
            told.add(dataset)
            log.info("%s is compressed, so it is unpacked once into the disk cache.", self.address)
        for number, block in enumerate(self.blocks(scan)):
            entry = (dataset, self._key(number), block, self.source.origin)
            if not (cache.put(*entry) or (cache.can_fit(BLOCK) and cache.put(*entry))):
                raise self._no_room()
            yield block

    @property
    def _dataset(self) -> str:
        return current().dataset_of(self.source.file)

    def _key(self, number: int) -> int:
        return name_key(self.whole.version, number)

    def _is_kept(self, number: int) -> bool:
        return current().disk_cache.has(self._dataset, self._key(number), self.source.origin)

    def _kept(self, number: int) -> bytes | None:
        return current().disk_cache.get(self._dataset, self._key(number), self.source.origin)

    def _restore(self, number: int) -> bytes:
        """Whatever else has gone comes back in the same pass."""
        with current().disk_cache.alone(self.source.key):
            if wanted := self._kept(number):  # another worker has done it meanwhile
                return wanted
            with contextlib.closing(Scan(self.source)) as scan:
                scan.confirm()
                for at, block in enumerate(self.keeping(scan)):
                    wanted = block if at == number else wanted
                scan.confirm()
        if not wanted:
            raise damaged(self.address)
        return wanted

    def _inflated(self, scan: Scan) -> Iterator[bytes]:
        inflater, stream, crc, left = zlib.decompressobj(-15), _Stream(scan), 0, self.size
        while left:
            block, wanted = b"", min(BLOCK, left)
            while len(block) < wanted:
                packed = inflater.unconsumed_tail or stream.read(BLOCK)
                more = inflater.decompress(packed, wanted - len(block))
                if not more and (inflater.eof or not packed):
                    raise EOFError
                block += more
            crc, left = zlib.crc32(block, crc), left - wanted
            if not left and crc != self.crc:
                raise zlib.error("its checksum is wrong")
            yield block

    def _no_room(self) -> NoRoomError:
        return NoRoomError(
            f"{self.address} is compressed, so it has to be unpacked into the disk cache, "
            f"{current().disk_cache.why_full()}. Give a larger `disk_cache` (--disk-cache), set "
            "FEEDLINE_CACHE_DIR to a disk with room, or unpack it to a folder or a plain tar."
        )


class _Stream:
    def __init__(self, scan: Scan) -> None:
        self._scan, self._at = scan, 0

    def read(self, length: int) -> bytes:
        data = self._scan.read(self._at, length)
        self._at += len(data)
        return data
