"""Finding files in the folders that people really have."""

import contextlib
import os
import re
import threading
import time
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, compress, islice, zip_longest
from pathlib import Path
from typing import NamedTuple, TypeVar

from feedline.errors import FeedlineError
from feedline.sources.files.memory import remembered
from feedline.sources.indexing.index import Watch
from feedline.storage import tree
from feedline.storage.concurrency import concurrently
from feedline.storage.path import StoragePath
from feedline.storage.retrying import retrying
from feedline.storage.tree import Entry, entries
from feedline.system.progress import progress_bar

T = TypeVar("T")
R = TypeVar("R")
#: The folders of a source's `images`, by how the ids under each begin: "", or else "NAME/".
Roots = Mapping[str, Path]

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
)
IMAGE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages"}
#: Those that lie beside datasets, with pictures that are not data.
SIDE_FOLDERS = {"assets", "docs", "examples", "figures", "plots", "previews", "runs", "samples"}
_AT_ONCE = 4096  # entries of a folder that a thread reads; the rest follow as they are used
_Pending = tuple[str, str, frozenset[object]]  # a folder, its prefix and its ancestors' identities
SPLITS = {
    "train": ("train", "training", "entrenamiento", "treino", "treinamento"),
    "val": ("val", "valid", "validation", "validación", "validacion", "validação", "validacao"),
    "test": ("test", "testing", "prueba", "teste"),
}
OTHER_SPLITS = {"pred", "predict", "prediction", "eval", "evaluation", "dev", "holdout"}
PLAIN_WORDS = {*IMAGE_FOLDERS, "set", "data", "dataset", "split", "part", "fold", "batch"}
_JOINED = re.compile(r"(set|data|dataset|images?|imgs?|list)$")  # as in "trainset"
_AFTER_CAPITALS = re.compile(r"(?<=[A-Z]{2})(?=train|val|test)")  # as in "VOCtest"
# As in DUTS-TR and DUTS-TE-Mask, or nnU-Net's imagesTr and labelsTs.
_SHORTENED = re.compile(r"(?<=[A-Z]{3}[-_])T[RE](?=$|[-_](Image|Mask))|(?<=images|labels)T[rs]$")
SAMPLED = 256  #: files of each suffix that `contents` keeps
_LEVELS, _WIDTH = 5, 64  # of a glance, which looks into this many folders on each level
_BAR = threading.Lock()  # held while one is shown


def clean_name(name: str) -> str:
    """The form of a name that is compared, sorted and shown: macOS decomposes accents."""
    return unicodedata.normalize("NFC", name)


def split_name(name: str) -> str:
    """`train`, `val` or `test` for their usual spellings, and any other name as it is."""
    folded = name.lower() if name.isascii() else clean_name(name).lower()
    return next((split for split, names in SPLITS.items() if folded in names), name)


def stem(file: str) -> str:
    """A name or path without its suffix, which it must have."""
    return file.rpartition(".")[0]


def words(name: str) -> list[str]:
    """The words of a name such as `trainLabels` or `instances_val2017`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


@lru_cache(maxsize=4096)
def split_in(name: str) -> str | None:
    """The first split that a word of the name or path stands for. It may be `trainval`."""
    found = [split for part in name.replace("\\", "/").split("/") if (split := _split_of(part))]
    return next((split for split in found if split in SPLITS), found[0] if found else None)


def _split_of(name: str) -> str | None:
    if short := _SHORTENED.search(name):
        return "train" if short[0].lower() == "tr" else "test"
    named = [split_name(_JOINED.sub("", word)) for word in words(_AFTER_CAPITALS.sub("_", name))]
    for word, following in zip_longest(named, named[1:]):
        if word in SPLITS and following in SPLITS and following != word:  # train_test_split
            return "trainval" if (word, following) == ("train", "val") else None
        if word in (*SPLITS, "trainval"):
            return word
    return None


def about_images(name: str) -> bool:
    """Whether a folder's name says that it holds the images, as `train_images` does."""
    return not IMAGE_FOLDERS.isdisjoint(words(name))


def split_folders(folder: Path, holds: Callable[[Path], bool] | None = None) -> dict[str, Path]:
    """The subfolders that are named like a split, by `split_name`.

    With `holds`, also those of which it is true and whose longer names, such as seg_train/ and
    seg_test/, tell of several splits.
    """
    children = subfolders(folder)
    named = [(s, child) for child in children if (s := split_name(child.name)) in SPLITS]
    if holds:
        taken = dict(named)
        longer = [(s, child) for s, child in _long_named(children) if s not in taken]
        named += [(split, child) for split, child in longer if holds(child)]
    found: dict[str, Path] = {}
    for split, child in named:
        first = found.setdefault(split, child)
        if first != child and (split != "test" or split_name(child.name) == split):
            raise FeedlineError(
                f"{folder} has both {first.name}/ and {child.name}/; "
                "give the one you mean as the source's path."
            )
    if sum(split == "test" for split, _ in named) > 1:  # test_a/ and test_b/ hinder no training
        del found["test"]
    return found


def _long_named(folders: Sequence[Path]) -> list[tuple[str, Path]]:
    """None where bullet_train/ and test_tube/ are two among many."""
    if not (named := [(split, folder) for folder in folders if (split := split_in(folder.name))]):
        return []
    others = [folder for folder in folders if OTHER_SPLITS.intersection(words(folder.name))]
    if len({split for split, _ in named}) + bool(others) < 2:
        return []
    rests = [
        {word for word in words(folder.name) if not split_in(word)} - OTHER_SPLITS - PLAIN_WORDS
        for folder in {*others, *(folder for _, folder in named)}
    ]
    are_alike = any(rests.count(rest) > 1 for rest in rests)
    are_most = 2 * len(rests) > len(folders) and all(subfolders(f) for _, f in named[:8])
    return named if are_alike or are_most else []


def nested_splits(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """The splits of day1/train/ and day1/val/, at any depth, if training is one of several."""
    places = {file.rpartition("/")[0] for file in glance(folder, suffixes)}
    found = {split_name(part) for place in places for part in place.split("/")} & SPLITS.keys()
    return [split for split in SPLITS if split in found] if found > {"train"} else []


def nested_split_of(file: str) -> str | None:
    """Which of the `nested_splits` the file with this relative path is in."""
    return next((s for s in map(split_name, file.split("/")[:-1]) if s in SPLITS), None)


class Contents(NamedTuple):
    """The visible names in a folder, sorted."""

    folders: list[str]
    files: list[str]  #: up to `SAMPLED` of each suffix, chosen by stem, so pairs stay together
    cut: frozenset[str]  #: the suffixes of which there may be more


@remembered
def contents(folder: str) -> Contents:
    """Empty for what is not a folder."""
    folders: list[str] = []
    by_suffix: dict[str, list[str]] = {}
    for entry in entries(folder) if tree.is_folder(folder) else ():
        suffix = f".{entry.name.rpartition('.')[2].lower()}" if "." in entry.name else ""
        # Asking whether a link is a folder costs a system call.
        if entry.is_dir(follow_symlinks=False) if suffix in IMAGE_SUFFIXES else is_folder(entry):
            folders.append(entry.name)
            continue
        names = by_suffix.setdefault(suffix, [])
        names.append(entry.name)
        if len(names) > 16 * SAMPLED:
            names[:] = _some(names)
    files = sorted(name for names in by_suffix.values() for name in _some(names))
    cut = frozenset(suffix for suffix, names in by_suffix.items() if len(names) >= SAMPLED)
    return Contents(sorted(folders, key=clean_name), files, cut)


def _some(names: list[str]) -> list[str]:
    if len(names) <= SAMPLED:
        return names
    return sorted(names, key=lambda n: zlib.crc32(stem(n).encode(errors="replace")))[:SAMPLED]


@remembered
def subfolders(folder: Path) -> list[Path]:
    """The visible folders directly in `folder`, by name; none if it is not a folder."""
    return [StoragePath(folder, name) for name in contents(str(folder)).folders]


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The visible files with these suffixes directly in `folder`; none if it is not a folder."""
    _, names, cut = contents(str(folder))
    if cut.intersection(suffixes):
        names = sorted(entry.name for entry in entries(str(folder)) if not is_folder(entry))
    return [StoragePath(folder, name) for name in names if name.lower().endswith(suffixes)]


def glance(folder: Path, suffixes: tuple[str, ...]) -> Iterator[str]:
    """Some of what `walk` gives, to recognise a layout by: a little of each level, from the top."""
    level = [""]
    for _ in range(_LEVELS):
        found = _contents_of(str(folder), tuple(level))
        below = []
        for prefix, (folders, files, _cut) in zip(level, found, strict=True):
            yield from (prefix + name for name in files if name.lower().endswith(suffixes))
            below.append([f"{prefix}{name}/" for name in folders[:_WIDTH]])
        # By turns, so that images/ and labels/ are followed into the same folders.
        level = list(islice(filter(None, chain(*zip_longest(*below))), _WIDTH))


@remembered
def _contents_of(folder: str, prefixes: tuple[str, ...]) -> list[Contents]:
    def readable(prefix: str) -> Contents:
        try:
            return contents(str(StoragePath(folder, prefix)))
        except FeedlineError:  # such as lost+found; a layout that needs it will say so
            if not prefix or not tree.is_local(folder):
                raise
            return Contents([], [], frozenset())

    return list(concurrently(readable, prefixes))


@remembered
def files_like(folder: Path, suffix: str, test: Callable[[Path], bool]) -> list[Path]:
    """The files of a `glance` that pass `test`. Where a folder's first few agree, so do all."""
    groups: dict[str, list[Path]] = {}
    for file in glance(folder, (suffix,)):
        groups.setdefault(file.rpartition("/")[0], []).append(StoragePath(folder, file))
    few = max(3, 48 // (len(groups) or 1))
    tried = [file for files in groups.values() for file in files[:: len(files) // few + 1]]
    passes = dict(zip(tried, concurrently(test, tried), strict=True))
    found: list[Path] = []
    for files in groups.values():
        results = {passes[file] for file in files if file in passes}
        if True in results:
            found += compress(files, concurrently(test, files)) if False in results else files
    return found


def has_images(folder: Path) -> bool:
    return any(glance(folder, IMAGE_SUFFIXES))


@remembered
def wrapped(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """`folder`, and each one further in that is the only one there, or the only one of data."""
    levels = [folder]
    while len(levels) <= _LEVELS:
        if len(inner := subfolders(levels[-1])) > 1:
            others = (f for f in inner if f.name.lower() not in SIDE_FOLDERS)
            inner = list(islice((f for f in others if any(glance(f, suffixes))), 4))
            if 1 < len(inner) < 4:
                inner = [folder for folder in inner if not _is_few_pictures(folder)]
            rest = [folder for folder in inner if split_in(folder.name) != "test"]
            if len(inner) == 2 and len(rest) == 1 and nested_splits(rest[0], suffixes):
                inner = rest  # test images were put beside a whole dataset
        if len(inner) != 1:
            break
        # The folders in images/ are classes only if the user says so; its labels may be missing.
        names = (split_in(each.name) for each in subfolders(inner[0]))
        if inner[0].name.lower() in IMAGE_FOLDERS and "train" not in names:
            break
        levels += inner
    return levels


def _is_few_pictures(folder: Path) -> bool:
    files = list(islice(glance(folder, ("",)), 4))
    return len(files) < 4 and all(file.lower().endswith(IMAGE_SUFFIXES) for file in files)


def scanned(title: str, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """As `concurrently`, with a progress bar once it has taken a second."""
    return with_progress(title, concurrently(work, items), len(items))


def with_progress(title: str, results: Iterable[R], total: int) -> Iterator[R]:
    with contextlib.ExitStack() as stack:
        advance, shown, due = None, 0, time.monotonic() + 1
        for done, result in enumerate(results, 1):
            if time.monotonic() > due:
                if not advance and _BAR.acquire(blocking=False):
                    stack.callback(_BAR.release)
                    advance = stack.enter_context(progress_bar(title, total))
                if advance:
                    advance(done - shown)
                    shown = done
                due = time.monotonic() + 0.1
            yield result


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
        for (_, prefix, ancestors), found in scanned("Listing folders", opened, taken):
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
    except OSError:  # a link that leads to itself, or a fault of the disk, which this retries
        return tree.is_folder(entry.path)


def _identity(path: str) -> object:
    """Only a mounted disk has links to folders."""
    if not tree.is_local(path):
        return path
    stat = retrying(os.stat, path)
    return stat.st_dev, stat.st_ino
