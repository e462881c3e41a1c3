"""Where a file's bytes lie, and what storage knows of a file without reading it."""

import time
from typing import NamedTuple, Protocol, Self

import xxhash

from feedline.errors import FeedlineError

SETTLED = 2.0  # seconds; some disks give two edits within this time the same timestamp


class Stat(NamedTuple):
    is_folder: bool
    size: int = 0
    version: str = ""  #: changes when the contents do; for a folder, when its names do
    modified: float = 0  #: by `time.time`, where `version` rests on a clock


class Packing(Protocol):
    """How to get bytes that are not simply a range of a file: compressed ones, for instance."""

    @property
    def size(self) -> int:
        """Unpacked."""

    def read(self, place: "Place", name: str) -> bytes:
        """One try. `name` is for messages, and for a `BadRecordError` if the bytes are damaged."""

    def verbatim(self, place: "Place") -> "Place | None":
        """The plain range that holds the bytes, if there is one. Finding it may take a read."""


class Place(NamedTuple):
    """A range of a local file or of an object."""

    file: str  #: a path on a mounted disk or a URL; never one inside an archive
    version: str = ""  #: of `file`; empty for a loose file, whose version shows when it is read
    offset: int = 0
    length: int = -1  #: or to the end
    packing: Packing | None = None

    @property
    def key(self) -> int:
        """64 bits that name these very bytes, once the version is known. Even, and never 0."""
        return name_key(f"{self.file}\0{self.version}\0{self.offset}\0{self.length}") & ~1 or 2

    @property
    def size(self) -> int:
        """Of the bytes that a read gives, or -1."""
        return self.packing.size if self.packing else self.length

    @property
    def origin(self) -> "Place":
        """The range of `file` that the bytes come from, with the version that `file` really has."""
        return self

    def part(self, offset: int, length: int) -> "Place":
        """A plain range within this one."""
        return Place(self.file, self.version, self.offset + offset, length)


class PlacedFile(str):
    """A file's address that carries its place, for sources whose index holds the places."""

    place: Place

    @classmethod
    def at(cls, address: str, place: Place) -> Self:
        file = cls(address)
        file.place = place
        return file


class ReplacedError(FeedlineError):
    """An archive or an object is no longer the version that was indexed."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} was replaced while it was in use. Run again to read the new one; a "
            "resumed run goes on if it holds the same records."
        )


def is_settled(modified: float) -> bool:
    """Whether a further edit would change the version of a file with this `Stat.modified`."""
    return abs(time.time() - modified) > SETTLED


def name_key(name: str, seed: int = 0) -> int:
    return xxhash.xxh3_64_intdigest(name.encode("utf-8", "surrogatepass"), seed)
