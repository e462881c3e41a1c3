"""Going through a tar's members.

`tarfile` takes three times as long for each, and takes a damaged header for the archive's end.
"""

import contextlib
import posixpath
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from feedline.errors import FeedlineError
from feedline.storage.archives.faults import check_size, damaged, kind_of
from feedline.storage.archives.names import clean, link_target
from feedline.storage.archives.scanning import THREADS, Advance, Forward, Scan, read_range
from feedline.storage.archives.unpacking import Unpacked, compression_of
from feedline.storage.archives.zips import seekable
from feedline.storage.place import Place
from feedline.storage.state import current
from feedline.storage.stream import BLOCK

HEADER = 512  # bytes; the contents are padded to a multiple of it too
_END = bytes(HEADER)
_LONGEST_NOTE = 16 << 20  # bytes of a long name or a PAX header
_LARGEST_KEPT = 64 << 20  # bytes of a member that fills the disk cache during a scan

Read = Callable[[int, int], bytes]


class TarMember(NamedTuple):
    name: str  #: clean; a folder's ends in "/", and has a size if it is an inner tar
    offset: int = 0
    size: int = 0
    data: bytes | None = None  #: if it was wanted
    link: str = ""  #: the target of a link that does not simply name an earlier file


def tar_body(address: str, place: Place, compression: str) -> Place:
    """`tar_body(...).part(member.offset, member.size)` is a member's place."""
    place = seekable(place)
    return Unpacked(address, place, compression).whole if compression else place


def is_header(block: bytes) -> bool:
    try:
        stated = int(block[148:156].strip(b"\0 "), 8)
    except ValueError:
        return False
    # The lower half of Adler-32 is one more than the bytes' sum, modulo 65521.
    total = (zlib.adler32(block) & 0xFFFF) - 1 - sum(block[148:156]) + 8 * ord(" ")
    return len(block) == HEADER and (total - stated) % 65521 == 0


class TarScan:
    """One pass over the tar at `place`, which has a version and a length. Close the iterator.

    The bytes of a member for whose name and size `wanted` is true come with it. A compressed tar
    is unpacked into the disk cache on the way, and a remote one's members fill it if `fill`.
    """

    def __init__(
        self,
        address: str,
        place: Place,
        wanted: Callable[[str, int], bool] | None = None,
        *,
        fill: bool = True,
        threads: int = THREADS,
        advance: Advance | None = None,
    ) -> None:
        self.compression = ""  #: known once the first member has come
        self._address, self._place, self._wanted = address, place, wanted
        self._fill, self._threads, self._advance = fill, threads, advance

    def __iter__(self) -> Iterator[TarMember]:
        place, storage = seekable(self._place), current()
        with contextlib.closing(Scan(place, self._threads, self._advance)) as scan:
            head = scan.read(0, HEADER)
            self.compression = "" if is_header(head) else compression_of(head)
            self._body = tar_body(self._address, place, self.compression)
            is_kept = storage.disk_cache.is_on and storage.is_copied(place.file)
            self._fill &= is_kept and not self._body.packing
            if self.compression:
                blocks = Unpacked(self._address, place, self.compression).keeping(scan)
                with contextlib.closing(Forward(blocks)) as unpacked:
                    yield from self._members(unpacked.read, 0, 1 << 63, "")
                    unpacked.read(1 << 63, 1)  # the checksum comes last
            else:
                over = place.length % HEADER
                if over and is_header(head) and not self._ends_before(place.length - over):
                    raise damaged(self._address)  # without waiting for the whole scan
                yield from self._members(scan.read, 0, place.length, "")
            scan.confirm()

    def _ends_before(self, end: int) -> bool:
        return read_range(self._body, end - HEADER, HEADER) == _END

    def _members(self, read: Read, at: int, end: int, folder: str) -> Iterator[TarMember]:
        earlier: dict[str, TarMember] = {}
        for name, kind, offset, size, link in self._headers(read, at, end):
            is_folder, name = kind == "5" or name.endswith("/"), folder + clean(name)
            if name == folder:
                continue
            if kind in "12":
                link = folder + clean(link) if kind == "1" else link_target(name, link)
                target = earlier.get(posixpath.normpath(link))
                member = target._replace(name=name) if target else TarMember(name, link=link or ".")
                yield member
                if target:
                    earlier[name] = member
            elif is_folder:
                yield TarMember(f"{name}/")
            elif name[-4:].lower() == ".tar" and size and self._is_tar(read, name, offset):
                yield TarMember(f"{name[:-4]}/", offset, size)
                yield from self._members(read, offset, offset + size, f"{name[:-4]}/")
            else:
                check_size(self._address, name, size)
                earlier[name] = TarMember(name, offset, size, self._bytes(read, name, offset, size))
                yield earlier[name]

    @staticmethod
    def _is_tar(read: Read, name: str, offset: int) -> bool:
        return bool(posixpath.basename(name)[:-4].strip(".")) and is_header(read(offset, HEADER))

    def _headers(self, read: Read, at: int, end: int) -> Iterator[tuple[str, str, int, int, str]]:
        """The name, type, offset, size and link of each file, link and folder."""
        notes: dict[bytes, bytes] = {}  # on the next header, under PAX's names
        first = at
        while (header := read(at, HEADER) if at + HEADER <= end else b"") != _END:
            if len(header) < HEADER:
                raise damaged(self._address)
            try:
                if not is_header(header):
                    raise ValueError
                kind, size = chr(header[156]), _number(header[124:136])
                if kind in "xXLK":
                    notes |= _notes(kind, read(at + HEADER, min(size, _LONGEST_NOTE)))
                elif b"size" in notes:
                    size = int(notes[b"size"])
                if size < 0:
                    raise ValueError
            except ValueError:
                cause = "it is not a tar" if at == first else f"no header at byte {at:,}"
                raise damaged(self._address, cause) from None
            at, size = at + HEADER, 0 if kind in "123456" else size
            if kind not in "xXLKg":
                name = _text(notes.get(b"GNU.sparse.name") or notes.get(b"path") or _name(header))
                if kind == "S" or (notes and any(b"GNU.sparse." in key for key in notes)):
                    raise FeedlineError(
                        f"{self._address}/{name} is stored as a sparse file, which cannot be read "
                        "in place; make the tar again without --sparse."
                    )
                if at + size > end:
                    raise damaged(self._address, f"it ends within {name}")
                if kind in "\x0001257":
                    link = _text(notes.get(b"linkpath") or header[157:257]) if kind in "12" else ""
                    yield name, kind, at, size, link
                notes = {}
            at += size + -size % HEADER

    def _bytes(self, read: Read, name: str, offset: int, size: int) -> bytes | None:
        data = read(offset, size) if self._wanted and self._wanted(name, size) else None
        if data is not None and len(data) < size:
            raise damaged(self._address, f"it ends within {name}")
        if self._fill and 0 < size <= _LARGEST_KEPT:
            storage, whole = current(), data or read(offset, size)
            dataset = storage.dataset_of(self._body.file)
            step = BLOCK if size > BLOCK and kind_of(name) == "video" else size  # as it is read
            for start in range(0, size, step):
                part = whole[start : start + step]
                place = self._body.part(offset + start, len(part))
                self._fill = self._fill and storage.disk_cache.put(dataset, place.key, part, place)
        return data


def _number(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's, for 8 GB and more
        return int.from_bytes(field[1:])
    return int(field.partition(b"\0")[0].strip() or b"0", 8)


def _name(header: bytes) -> bytes:
    if header[345] and header[257:263] == b"ustar\0":  # GNU's own format has times there
        return header[345:500].partition(b"\0")[0] + b"/" + header[:100]
    return header[:100]


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode("utf-8", "surrogateescape")


def _notes(kind: str, data: bytes) -> dict[bytes, bytes]:
    if kind in "LK":
        return {b"path" if kind == "L" else b"linkpath": data}
    notes, at = {}, 0
    while at < len(data) and data[at]:  # each is "LENGTH KEY=VALUE\n"
        space = data.index(b" ", at)
        if (end := at + int(data[at:space])) <= space:
            raise ValueError
        key, _, notes[key] = data[space + 1 : end - 1].partition(b"=")
        at = end
    return notes
