"""Reading annotation files, with a limit on their size."""

from pathlib import Path

from feedline.errors import FeedlineError
from feedline.storage import tree
from feedline.storage.files import is_plain, read_bytes, read_part

MAX_LABEL_BYTES = 16 << 20  # a file about one image, or of class names
MAX_TABLE_BYTES = 1 << 30  # a file with a line per image
SAMPLE_BYTES = 1 << 16


def read_limited(file: str | Path, limit: int) -> bytes:
    if limit <= MAX_LABEL_BYTES and is_plain(str(file)):  # spares a `stat` for each image
        data = read_part(str(file), 0, limit + 1)
        if len(data) <= limit:
            return data
    found = tree.stat(str(file))
    if found and (size := found.size) > limit:
        raise FeedlineError(
            f"{file} has {size >> 20:,} MB; a file of its kind may have up to "
            f"{limit / 2**20:,.0f} MB."
        )
    return read_bytes(str(file))


def read_text(file: str | Path, limit: int) -> str:
    try:
        return read_limited(file, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FeedlineError(f"{file}, line {line}: this is not UTF-8; save it as UTF-8.") from None


def read_lines(file: str | Path, limit: int) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each after its number."""
    lines = enumerate(map(str.strip, read_text(file, limit).splitlines()), 1)
    return [(number, line) for number, line in lines if line]


def sample(file: str | Path, *, end: bool = False) -> str:
    """The start or the end of a file, to recognise it by; empty if there is no such file.

    One that cannot be read is an error, or else its split would seem not to exist.
    """
    if not tree.is_file(str(file)):
        return ""
    data = read_part(str(file), -SAMPLE_BYTES if end else 0, SAMPLE_BYTES)
    return data.decode("utf-8-sig", "replace")


def is_whole(start: str) -> bool:
    """Whether a `sample` is surely all of its file."""
    return len(start.encode()) < SAMPLE_BYTES - 3  # a byte-order mark is not in it


def both_ends(file: str | Path) -> str:
    start = sample(file)
    return start if is_whole(start) else start + sample(file, end=True)
