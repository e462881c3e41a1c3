"""Datasets that have one file per split: of annotations, or a list of names."""

from collections.abc import Callable
from itertools import compress
from pathlib import Path

from feedline.errors import FeedlineError, listing
from feedline.sources.files.listing import (
    IMAGE_SUFFIXES,
    SPLITS,
    clean_name,
    contents,
    files_in,
    glance,
    split_in,
    split_name,
    stem,
    subfolders,
)
from feedline.sources.files.memory import remembered
from feedline.sources.files.text import sample
from feedline.storage.concurrency import concurrently

MOST_FILES = 64  # looked into per folder; more than that are files about single images
_FOLDERS = ("annotations", "annotation", "labels")


def split_files(
    path: Path, suffixes: tuple[str, ...], accept: Callable[[Path], bool]
) -> dict[str | None, list[Path]]:
    """The annotation files, by the split in their own or their folder's name.

    A `path` that is itself a file is a dataset without splits.
    """
    if path.is_file():
        return {None: [path]}
    children = [f for f in subfolders(path) if f.name.lower() in _FOLDERS or split_in(f.name)]
    below = [f for child in children for f in subfolders(child) if f.name.lower() in _FOLDERS]
    found: dict[str | None, list[Path]] = {}
    for folder in [path, *children, *below]:
        files = files_in(folder, suffixes)[:MOST_FILES]
        for file in compress(files, concurrently(accept, files)):
            split = split_in(f"{folder.relative_to(path)}/{file.stem}")
            found.setdefault(split, []).append(file)
    return found


def file_of_split(files: dict[str | None, list[Path]], path: Path, split: str | None) -> Path:
    """The one file that `split_files` found for `split`."""
    found = files.get(split, [])
    if len(found) == 1:
        return found[0]
    names = listing(file.relative_to(path) for file in found)
    problem = f"several annotation files ({names})" if found else "no annotation file"
    raise FeedlineError(f"{path} has {problem}; give the one you mean as the source's path.")


@remembered
def split_lists(root: Path, *first: str) -> dict[str, Path]:
    """The lists of image names that are not empty, by split. Looks in `first` first."""
    for folder in (root / name for name in (*first, "ImageSets/Main", "ImageSets", "")):
        if lists := lists_in(folder, root):
            return lists
    return {}


def lists_in(folder: Path, root: Path) -> dict[str, Path]:
    """train.txt and its like. One with a longer name must be the only one, and name images."""
    _, names, cut = contents(str(folder))
    if ".txt" in cut:
        names = [file.name for file in files_in(folder, (".txt",))]
    longer: dict[str, list[Path]] = {}
    found = {}
    for file in (folder / n for n in names if n.lower().endswith(".txt") and split_in(n)):
        if (split := split_name(file.stem)) not in (*SPLITS, "trainval"):
            longer.setdefault(split_in(file.name) or "", []).append(file)
        elif sample(file).strip():
            found[split] = file
    for split, files in longer.items():
        if split not in found and len(files) <= 8:
            lists = [file for file in files if _names_images(file, root)]
            found |= {split: lists[0]} if len(lists) == 1 else {}
    return found


def _names_images(file: Path, root: Path) -> bool:
    lines = [line.strip() for line in sample(file).splitlines()]
    if lines and lines[0].lower().endswith((".xml", *IMAGE_SUFFIXES)):
        return True
    return not set(map(bare_name, glance(root, IMAGE_SUFFIXES))).isdisjoint(map(bare_name, lines))


def bare_name(file: str) -> str:
    """The name of an image or of its label file, without folder and suffix."""
    name = clean_name(file.replace("\\", "/").rpartition("/")[2])
    return stem(name) if name.lower().endswith((".xml", ".json", ".txt", *IMAGE_SUFFIXES)) else name


def dataset_root(path: Path) -> Path:
    """The folder that holds the images, at some depth, of a dataset opened by `path`."""
    folder = path.parent if path.is_file() else path
    return folder.parent if folder.name.lower() in _FOLDERS else folder
