"""Finding files in the folders that people really have."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from feedline.errors import FeedlineError
from feedline.sources.indexing.index import Watch
from feedline.storage import tree
from feedline.storage.concurrency import concurrently
from feedline.storage.path import StoragePath
from feedline.storage.retrying import retrying
from feedline.storage.tree import Entry, entries

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
)
IMAGE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages"}
_AT_ONCE = 4096  # entries of a folder that a thread reads; the rest follow as they are used
_Pending = tuple[str, str, frozenset[object]]  # a folder, its prefix and its ancestors' identities
SPLITS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}


def clean_name(name: str) -> str:
    """The form of a name that is compared, sorted and shown: macOS decomposes accents."""
    return unicodedata.normalize("NFC", name)


def split_name(name: str) -> str:
    """`train`, `val` or `test` for their usual spellings, and any other name as it is."""
    return next((split for split, names in SPLITS.items() if name.lower() in names), name)


def stem(file: str) -> str:
    """A name or path without its suffix, which it must have."""
    return file.rpartition(".")[0]


def words(name: str) -> list[str]:
    """The words of a name such as `trainLabels` or `instances_val2017`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_in(name: str) -> str | None:
    """The first split that one of the name's words stands for."""
    return next((split for split in map(split_name, words(name)) if split in SPLITS), None)


def about_images(name: str) -> bool:
    """Whether a folder's name says that it holds the images, as `train_images` does."""
    return not IMAGE_FOLDERS.isdisjoint(words(name))


def split_folders(folder: Path) -> dict[str, Path]:
    """The subfolders that are named like a split, by `split_name`."""
    found: dict[str, Path] = {}
    for child in subfolders(folder):
        if (split := split_name(child.name)) in SPLITS:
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
    found = (StoragePath(entry.path) for entry in entries(str(folder)) if is_folder(entry))
    return sorted(found, key=lambda path: clean_name(path.name))


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The visible files with these suffixes directly in `folder`; none if it is not a folder."""
    found = entries(str(folder)) if folder.is_dir() else ()
    paths = sorted(e.path for e in found if e.name.lower().endswith(suffixes) and e.is_file())
    return [StoragePath(path) for path in paths]


def glance(folder: Path, suffixes: tuple[str, ...]) -> Iterator[str]:
    """Some of what `walk` gives, to recognise a layout by: three levels, a little of each."""
    level = [""] if folder.is_dir() else []
    for most in (None, 1000, 1000):  # entries per folder
        below = []
        for prefix in sorted(level)[:32]:
            for entry in islice(entries(os.path.join(folder, prefix)), most):
                if is_folder(entry):
                    below.append(f"{prefix}{entry.name}/")
                elif entry.name.lower().endswith(suffixes):
                    yield prefix + entry.name
        level = below


def walk(folder: Path, suffixes: tuple[str, ...], watch: Watch | None = None) -> Iterator[str]:
    """The visible files with these suffixes at any depth, `/`-separated and in no order.

    Links are followed, except back to a folder that contains them or `folder`. With a `watch`,
    which means that all are wanted, the folders of a slow disk are listed many at once.
    """

    def opened(pending: _Pending) -> tuple[_Pending, Iterable[Entry]]:
        path, prefix, ancestors = pending
        identity = _identity(path)
        if identity in ancestors:
            return pending, ()
        if watch:
            watch(path)
        found = entries(path)
        start = list(islice(found, _AT_ONCE if watch else 0))
        return (path, prefix, ancestors | {identity}), chain(start, found)

    above = folder.absolute().parents if tree.is_local(str(folder)) else ()
    level = [(str(folder), "", frozenset(_identity(str(parent)) for parent in above))]
    while level:
        taken, level = (level, []) if watch else (level[-1:], level[:-1])
        for (_, prefix, ancestors), found in concurrently(opened, taken):
            for entry in found:
                # Suffix first: asking whether a link is a folder costs a system call.
                if entry.name.lower().endswith(suffixes) and not entry.is_dir(
                    follow_symlinks=False
                ):
                    yield prefix + entry.name
                elif is_folder(entry):
                    level.append((entry.path, f"{prefix}{entry.name}/", ancestors))


def is_folder(entry: Entry) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads to itself
        return False


def _identity(path: str) -> object:
    """Only a mounted disk has links to folders."""
    if not tree.is_local(path):
        return path
    stat = retrying(os.stat, path)
    return stat.st_dev, stat.st_ino
