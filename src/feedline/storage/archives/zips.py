"""A zip's directory, and reading one of its members in one request."""

import io
import stat
import struct
import zipfile
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import BadRecordError, FeedlineError
from feedline.storage.archives.faults import LARGEST, check_size, damaged, kind_of, too_large
from feedline.storage.archives.names import clean, link_target
from feedline.storage.archives.scanning import read_range
from feedline.storage.archives.unpacking import BLOCK, Unpacked
from feedline.storage.concurrency import concurrently
from feedline.storage.place import Place
from feedline.storage.ranges import read_place
from feedline.storage.retrying import retrying

MAGIC = (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08")  # a member, an empty zip, a first volume
COLUMNS = ("offsets", "lengths", "sizes", "packed_sizes", "crcs", "deflated")
_LOCAL = struct.Struct("<4s22xHH")  # a local header: the lengths of its name and its extra field
_LONGEST_LOCAL = _LOCAL.size + 2 * 0xFFFF
_TAIL = 0x10000 + 128  # bytes that hold the end records, after the longest comment
_ENCRYPTED, _UTF8 = 1, 1 << 11  # flags
_UNICODE_PATH = 0x7075  # Info-ZIP's extra field


@dataclass(slots=True)
class Zipped:
    """The `Packing` of a member. Its place runs from its local header to the next member's,
    because only that header says where the data begins."""

    container: Place
    address: str
    size: int
    packed_size: int
    crc: int
    is_deflated: bool

    def read(self, place: Place, name: str) -> bytes:
        if self.size > LARGEST:
            raise too_large(self.address, self.size)
        raw = self._read(place, place.length)
        start = self._start(raw)
        if self.is_deflated:
            data = self._inflate(memoryview(raw)[start : start + self.packed_size], self.size + 1)
        else:
            data = raw[start : start + self.size]
        if len(data) != self.size or zlib.crc32(data) != self.crc:
            raise BadRecordError(name, "it does not match the zip's checksum, so it is damaged")
        return data

    def head(self, place: Place, length: int) -> bytes:
        raw = self._read(place, min(place.length, _LONGEST_LOCAL + length))
        packed = raw[self._start(raw) :][: self.packed_size]
        return self._inflate(packed, length) if self.is_deflated else packed[:length]

    def verbatim(self, place: Place) -> Place | None:
        """A deflated video is unpacked into the disk cache, or each clip would unpack all of it."""
        if not self.is_deflated:
            return self.seekable(place)
        if self.size > 8 * BLOCK and (kind_of(self.address) == "video" or self._is_archive):
            whole = self.seekable(place)
            if isinstance(whole.packing, Unpacked) and whole.packing.can_be_kept():
                return whole
        return None

    def seekable(self, place: Place) -> Place:
        """The contents as a range, which for a deflated member lies in the disk cache."""
        start = place.offset - self.container.offset + self._start(self._read(place, _LOCAL.size))
        packed = self.container.part(start, self.packed_size)
        if not self.is_deflated:
            return packed
        return Unpacked(self.address, packed, "deflate", self.size, self.crc).whole

    @property
    def _is_archive(self) -> bool:
        return self.address.lower().endswith((".zip", ".tar", ".tgz", ".gz", ".parquet"))

    def _read(self, place: Place, length: int) -> bytes:
        raw = self.container.part(place.offset - self.container.offset, length)
        return read_place(raw, self.address).data

    def _start(self, raw: bytes) -> int:
        if len(raw) < _LOCAL.size or not raw.startswith(MAGIC[0]):
            raise BadRecordError(self.address, "its header in the zip is damaged")
        return _LOCAL.size + int(sum(_LOCAL.unpack_from(raw)[1:]))

    def _inflate(self, packed: Any, most: int) -> bytes:
        try:
            return zlib.decompressobj(-15).decompress(packed, most)
        except zlib.error as error:
            raise BadRecordError(self.address, f"it cannot be unpacked ({error})") from error


def zip_member(body: Place, address: str, offset: int, length: int, *packing: Any) -> Place:
    """The arguments after `address` are a row of `zip_directory`'s columns."""
    packed = Zipped(body, address, *packing)
    return Place(body.file, body.version, body.offset + offset, length, packed)


def seekable(place: Place) -> Place:
    """A place whose parts can be read, which a zip's member is not."""
    if isinstance(packing := place.packing, Zipped):
        return retrying(lambda _: packing.seekable(place), packing.address)
    return place


def zip_directory(
    address: str, body: Place
) -> tuple[list[str], dict[str, NDArray[Any]], dict[str, str]]:
    """The paths, their `COLUMNS`, and the targets of symbolic links. Takes two reads at most."""
    try:
        with zipfile.ZipFile(_Tail(body)) as parsed:
            found, directory = parsed.infolist(), parsed.start_dir
    except FeedlineError:
        raise
    except (zipfile.BadZipFile, NotImplementedError, ValueError, struct.error) as error:
        is_cut = "not a zip" in str(error)
        raise damaged(address, "its list of members is missing" if is_cut else error) from error
    paths = [_path(address, member) for member in found]
    rows = [
        (each.header_offset, each.file_size, each.compress_size, each.CRC, each.compress_type)
        for each in found
    ]
    if any(not 0 <= row[0] <= directory - row[2] or row[1] >> 63 for row in rows):
        raise damaged(address, "a member lies outside it, or it is one volume of several")
    offsets, sizes, packed, crcs, methods = np.array(rows, np.int64).reshape(-1, 5).T
    starts = np.append(np.unique(offsets), directory)
    ends = starts[np.searchsorted(starts[:-1], offsets, "right")]
    lengths = np.minimum(ends - offsets, packed + _LONGEST_LOCAL)
    crcs, deflated = crcs.astype(np.uint32), methods != 0
    values: list[NDArray[Any]] = [offsets, lengths, sizes, packed, crcs, deflated]

    def target(row: int) -> str:
        place = zip_member(body, f"{address}/{paths[row]}", *(v[row].item() for v in values))
        text = retrying(lambda name: read_place(place, name).data, f"{address}/{paths[row]}")
        return link_target(paths[row], text.decode("utf-8", "surrogateescape")) or "."

    linked = [
        row for row, each in enumerate(found) if stat.S_ISLNK(each.external_attr >> 16 & 0xFFFF)
    ]
    links = dict(zip((paths[row] for row in linked), concurrently(target, linked), strict=True))
    kept = [row for row, path in enumerate(paths) if path.strip("/") and path not in links]
    columns = {name: column[kept] for name, column in zip(COLUMNS, values, strict=True)}
    return [paths[row] for row in kept], columns, links


def _path(address: str, member: zipfile.ZipInfo) -> str:
    """Raises if the member cannot be read."""
    name = member.filename
    if not (name.isascii() or member.flag_bits & _UTF8):
        raw = member.orig_filename.encode("cp437")
        try:  # macOS and Linux write UTF-8 without saying so
            name = (_unicode_path(member.extra, raw) or raw).decode()
        except UnicodeDecodeError:
            name = member.filename
    name = name.replace("\\", "/")
    if name.endswith("/"):
        return f"{clean(name)}/"
    if member.flag_bits & _ENCRYPTED:
        raise FeedlineError(
            f"{address} is encrypted. Unpack it with its password, and give the folder."
        )
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        method = zipfile.compressor_names.get(member.compress_type, "an unknown method")  # type: ignore[attr-defined]
        raise FeedlineError(
            f"{address}/{name} is compressed with {method}, and only stored and deflated members "
            "can be read. Unpack the zip, or make it again with `zip -r -0`."
        )
    check_size(address, name, member.file_size)
    return clean(name)


def _unicode_path(extra: bytes, raw: bytes) -> bytes | None:
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and extra[5:9] == zlib.crc32(raw).to_bytes(4, "little"):
            return extra[9 : 4 + length]
        extra = extra[4 + length :]
    return None


class _Tail(io.RawIOBase):
    """Answers `zipfile`'s many small reads near the end from one."""

    def __init__(self, place: Place) -> None:
        self._place, self._at, self._start = place, 0, max(0, place.length - _TAIL)
        self._data = read_range(place, self._start, _TAIL)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (at := offset + (0, self._at, self._place.length)[whence]) < 0:
            raise OSError
        self._at = at
        return at

    def read(self, size: int = -1) -> bytes:
        start, end = self._at, self._place.length if size < 0 else self._at + size
        before = read_range(self._place, start, min(end, self._start) - start)
        data = before + self._data[max(0, start - self._start) : max(0, end - self._start)]
        self._at += len(data)
        return data
