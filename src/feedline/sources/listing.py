"""Finding files in the folders that people really have."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from feedline.errors import FeedlineError
from feedline.sources.index import Watch

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
)
_CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"}
_SPLITS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}


def clean_name(name: str) -> str:
    """The form of a name that is compared, sorted and shown: macOS decomposes accents."""
    return unicodedata.normalize("NFC", name)


def split_name(name: str) -> str:
    """`train`, `val` or `test` for their usual spellings, and any other name as it is."""
    return next((split for split, names in _SPLITS.items() if name.lower() in names), name)


def split_folders(folder: Path) -> dict[str, Path]:
    """The subfolders that are named like a split, by `split_name`."""
    found: dict[str, Path] = {}
    for child in subfolders(folder):
        if (split := split_name(child.name)) in _SPLITS:
            if split in found:
                raise FeedlineError(
                    f"{folder} has both {found[split].name}/ and {child.name}/; "
                    "give the one you mean as the source's path."
                )
            found[split] = child
    return found


def subfolders(folder: Path) -> list[Path]:
    """The visible folders directly in `folder`, by name; none if it is not a folder."""
    if not folder.is_dir():
        return []
    found = (Path(entry.path) for entry in _entries(str(folder)) if entry.is_dir())
    return sorted(found, key=lambda path: clean_name(path.name))


def walk(folder: Path, suffixes: tuple[str, ...], watch: Watch | None = None) -> Iterator[str]:
    """The visible files with these suffixes at any depth, `/`-separated and in no order.

    Links are followed, except back to a folder that contains them or `folder`.
    """
    above = frozenset(_identity(str(parent)) for parent in folder.absolute().parents)
    pending = [(str(folder), "", above)]
    while pending:
        path, prefix, ancestors = pending.pop()
        if (identity := _identity(path)) in ancestors:
            continue
        if watch:
            watch(path)
        for entry in _entries(path):
            # Suffix first: asking whether a link is a folder costs a system call.
            if entry.name.lower().endswith(suffixes) and not entry.is_dir(follow_symlinks=False):
                yield prefix + entry.name
            elif os.path.isdir(entry):  # noqa: PTH112
                pending.append((entry.path, f"{prefix}{entry.name}/", ancestors | {identity}))


def _identity(path: str) -> tuple[int, int]:
    stat = os.stat(path)
    return stat.st_dev, stat.st_ino


def _entries(path: str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(path) as entries:
            yield from (e for e in entries if e.name[0] != "." and e.name not in _CLUTTER)
    except OSError as error:
        raise FeedlineError(f"{path} cannot be listed: {error.strerror}.") from error
