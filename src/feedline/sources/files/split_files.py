"""Datasets that have one annotation file per split, such as val.csv or instances_val2017.json."""

from collections.abc import Callable
from pathlib import Path

from feedline.errors import FeedlineError, listing
from feedline.sources.files.listing import files_in, split_in, subfolders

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
    below = [f / name for f in children for name in _FOLDERS if (f / name).is_dir()]
    found: dict[str | None, list[Path]] = {}
    for folder in [path, *children, *below]:
        for file in filter(accept, files_in(folder, suffixes)[:MOST_FILES]):
            split = split_in(str(folder.relative_to(path))) or split_in(file.stem)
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


def dataset_root(path: Path) -> Path:
    """The folder that holds the images, at some depth, of a dataset opened by `path`."""
    folder = path.parent if path.is_file() else path
    return folder.parent if folder.name.lower() in _FOLDERS else folder
