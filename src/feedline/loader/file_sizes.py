"""The sizes of the first files that a source serves, which stand for its contents in a state."""

from feedline.errors import ReadError
from feedline.order.hashing import key_of
from feedline.order.passes import Passes
from feedline.sources.subset import SourceSubset
from feedline.storage.concurrency import concurrently
from feedline.storage.files import file_size

SAMPLED = 256  # files per source
UNKNOWN = "--"


class FileSizes:
    """Taken once, as the source is opened, so that a state can be had while its disk is down."""

    def __init__(self, subset: SourceSubset, passes: Passes) -> None:
        self._subset, self._passes = subset, passes
        self.records = [passes.at(position)[0] for position in range(min(SAMPLED, len(subset)))]
        self._sizes = sizes_of([subset.file(record) for record in self.records])

    def marks(self, served: int) -> str:
        """Two hex digits for each file among the first `served` samples."""
        return "".join(
            UNKNOWN if size is None else f"{key_of(size) & 0xFF:02x}"
            for size in self._sizes[:served]
        )

    def changed(self, marks: str) -> tuple[dict[int, str], int]:
        """The files, by record, whose size is not as in `marks`; and how many were compared."""
        now, differs = self.marks(SAMPLED), {}
        for position, record in enumerate(self.records[: min(len(marks), len(now)) // 2]):
            pair = [each[2 * position : 2 * position + 2] for each in (marks, now)]
            if UNKNOWN not in pair:
                differs[record] = pair[0] != pair[1]
        return {n: str(self._subset.file(n)) for n in differs if differs[n]}, len(differs)

    def format_1_digest(self, served: int) -> str:
        """One digest of all the sizes, which cannot tell which file changed. Reads the disk."""
        records = (self._passes.at(position)[0] for position in range(min(served, SAMPLED)))
        return f"{key_of(*(_size(self._subset.file(record)) or 0 for record in records)):016x}"


def sizes_of(files: list[str | None]) -> list[int | None]:
    """None for what is not a file, and nothing if no record has one."""
    return list(concurrently(_size, files)) if any(files) else []


def _size(file: str | None) -> int | None:
    try:
        return file_size(file) if file else None
    except ReadError:  # reading the record will report it
        return None
