"""An archive as a folder."""

import contextlib
import errno
import os
from array import array
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.storage.archives import zips
from feedline.storage.archives.names import follow_links
from feedline.storage.archives.scanning import RANGE, Scan, read_range
from feedline.storage.archives.tars import HEADER, TarScan, is_header, tar_body
from feedline.storage.archives.unpacking import Unpacked, compression_of
from feedline.storage.index import Index, kept_index
from feedline.storage.members import ROOT, Members, is_visible, pack_members
from feedline.storage.place import Place, Stat, is_settled
from feedline.storage.retrying import retrying
from feedline.storage.state import current
from feedline.system.progress import progress_bar

#: These make a path lead into an archive unasked. One that a source names is told by its content.
SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")


class Archive:
    """`container` is the archive's own place, and `body` that which its offsets count in."""

    def __init__(
        self, address: str, container: Place, modified: float, members: Members, body: Place
    ) -> None:
        self.address, self.container, self.members = address, container, members
        self._modified, self._body = modified, body

    @cached_property
    def top(self) -> str:
        """The folder that is alone at the top, if there is one."""
        members = self.members
        rows = (row for row in members.children(ROOT) if is_visible(members.name(row)))
        first, second = next(rows, None), next(rows, None)
        return members.name(first) if first and not second and members.is_folder(first) else ""

    def whole_path(self, path: str) -> str:
        """`path`, which may leave out the lone top folder, with it."""
        if not self.top or (path and self.members.find(path) is not None):
            return path
        inner = f"{self.top}/{path}".rstrip("/")
        is_named = path.partition("/")[0] == self.top and self.members.find(inner) is None
        return path if is_named else inner

    def find(self, path: str) -> int | None:
        row = self.members.find(path)
        return self.members.find(self.whole_path(path)) if row is None else row

    def stat(self, path: str) -> Stat | None:
        if (row := self.find(path)) is None:
            return None
        size = int(self.members.index["sizes"][row])
        return Stat(self.members.is_folder(row), size, self.container.version, self._modified)

    def place(self, path: str) -> Place:
        """Of a member; or, for the empty path, of the archive itself."""
        if not path:
            return self.container
        row = self.find(path)
        if row is None or self.members.is_folder(row):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        return self.member_place(row)

    def member_place(self, row: int) -> Place:
        index = self.members.index
        if index.facts["kind"] == "zip":
            address = f"{self.address}/{self.members.names[row]}"
            return zips.zip_member(self._body, address, *[index[c].item(row) for c in zips.COLUMNS])
        return self._body.part(index["offsets"].item(row), index["sizes"].item(row))


def open_archive(address: str, place: Place, modified: float) -> Archive | None:
    """None if the file's contents are not an archive's."""
    if not (kind := archive_kind(address, place)):
        return None
    current().datasets.setdefault(place.file, False)  # the scan fills the disk cache under it
    body = zips.seekable(place)
    version = f"{body.version} {body.length}"

    def make() -> tuple[Index, bool]:
        keep = is_settled(modified)
        index = (_zip_index if kind == "zip" else _tar_index)(address, body)
        index.facts |= {"kind": kind, "version": version}
        return index, keep

    index = kept_index(("archive", address), make, lambda kept: kept.facts["version"] == version)
    if compression := index.facts.get("compression"):
        Unpacked(address, body, compression).ensure(index.facts["unpacked_size"])
        body = tar_body(address, body, compression)
    return Archive(address, place, modified, Members(index), body)


def archive_kind(address: str, place: Place) -> str | None:
    """Either "zip" or "tar", by the first bytes. Raises for what has only an archive's name."""
    if isinstance(packing := place.packing, zips.Zipped):
        head = retrying(lambda _: packing.head(place, HEADER), address)
    else:
        head = read_range(place, 0, HEADER)
    if is_header(head):
        return "tar"
    if head.startswith(zips.MAGIC):
        return "zip"
    is_named = address.lower().endswith(SUFFIXES)
    if compression := compression_of(head):
        return "tar" if is_named or _holds_tar(address, place, compression) else None
    if not is_named:
        return None
    if head == bytes(HEADER) and not address.lower().endswith(".zip"):
        return "tar"  # an empty one
    found = f"begins with {head[:16]!r}" if head else "is empty"
    raise FeedlineError(
        f"{address} is neither a zip nor a tar: it {found}. Copy or download it again; if it is "
        "another kind of archive, unpack it."
    )


def _holds_tar(address: str, place: Place, compression: str) -> bool:
    place = zips.seekable(place)
    start = place.part(0, min(place.length, RANGE))
    with contextlib.closing(Scan(start)) as scan:
        return is_header(next(Unpacked(address, start, compression).blocks(scan), b"")[:HEADER])


def _zip_index(address: str, body: Place) -> Index:
    return _packed(address, *zips.zip_directory(address, body))


def _tar_index(address: str, body: Place) -> Index:
    paths, offsets, sizes, links, end = [], array("q"), array("q"), {}, 0
    with progress_bar(f"Indexing {os.path.basename(address)} (MB)", body.length >> 20) as advance:  # noqa: PTH119
        scan = TarScan(address, body, advance=lambda count: advance(count >> 20))
        for member in scan:
            if member.link:
                links[member.name] = member.link
                continue
            links.pop(member.name, None)
            paths.append(member.name)
            offsets.append(member.offset)
            sizes.append(member.size)
            end = max(end, member.offset + member.size)
    index = _packed(address, paths, {"offsets": np.array(offsets), "sizes": np.array(sizes)}, links)
    index.facts |= {"compression": scan.compression, "unpacked_size": end}
    return index


def _packed(
    address: str, paths: list[str], columns: dict[str, NDArray[Any]], links: dict[str, str]
) -> Index:
    linked = follow_links(address, paths, links)
    rows = np.array([row for _, row in linked], np.int64)
    whole = {name: np.append(column, column[rows]) for name, column in columns.items()}
    return pack_members([*paths, *(path for path, _ in linked)], {}, **whole)
