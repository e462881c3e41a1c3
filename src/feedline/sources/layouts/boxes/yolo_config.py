"""Where a YOLO dataset's splits are and what its classes are called, with or without data.yaml."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from feedline.errors import FeedlineError, listing
from feedline.sources.files.finder import Finder
from feedline.sources.files.listing import (
    SPLITS,
    files_in,
    split_folders,
    split_name,
)
from feedline.sources.files.text import MAX_LABEL_BYTES, read_lines, sample
from feedline.sources.indexing.index import Watch
from feedline.sources.indexing.packed import class_name
from feedline.storage.path import StoragePath
from feedline.system.yamlfile import read_yaml

MAX_CLASSES = 100_000
_CLASS_KEYS = re.compile(r"""^\{?["']?(names|nc)["']?\s*:""", re.MULTILINE)


class Config(NamedTuple):
    origin: Path  #: the YAML file, or the folder of a dataset without one
    bases: list[Path]  #: what paths are relative to; the first is the dataset's root
    #: For each split, its folders and lists of images: as written, and where that is, if anywhere.
    splits: dict[str, list[tuple[str, str | None]]]
    names: list[str] | None  #: None if only the label files can tell
    keypoints: bool = False  #: whether rows go on with points after their box


def find_yaml(path: Path) -> list[Path]:
    """The files that could be the data.yaml of the dataset at `path`."""
    if os.path.lexists(named := path / "data.yaml") and not named.is_file():
        raise FeedlineError(f"{named} is not a file, or is a link to one that is missing.")
    files = [path] if path.is_file() else files_in(path, (".yaml", ".yml"))[:64]
    usual = [file for file in files if file.stem.lower() == "data"]
    return usual or [file for file in files if _CLASS_KEYS.search(sample(file))]


def read_config(path: Path) -> Config:
    files = [path] if path.is_file() else find_yaml(path)
    if len(files) > 1:
        raise FeedlineError(
            f"{path} has several YOLO files ({listing(file.name for file in files)}); "
            "give the one you mean as the source's path."
        )
    if not files:
        return Config(path, [path], _splits_by_name(path), _names_from_file(path))
    file, finder = files[0], Finder(Watch())
    content = read_yaml(file)
    if not isinstance(content, dict):
        raise FeedlineError(f"{file} must have keys such as `train:`, `val:` and `names:`.")
    bases = [file.parent]
    if content.get("path") and (found := _locate(str(content["path"]), bases, finder)):
        bases.insert(0, StoragePath(found))
    splits = {
        split_name(key): [(entry, _locate(entry, bases, finder)) for entry in _paths(value)]
        for key, value in content.items()
        if split_name(str(key)) in SPLITS and value
    }
    return Config(
        file,
        bases,
        splits or _splits_by_name(bases[0]),
        _names(content, file),
        "kpt_shape" in content,
    )


def _paths(value: Any) -> list[str]:
    return [str(entry) for entry in (value if isinstance(value, list) else [value])]


def _locate(written: str, bases: list[Path], finder: Finder) -> str | None:
    if set(written) <= set("./"):  # `.` and `..` are in no listing
        return str((bases[0] / written).resolve() if ".." in written else bases[0])
    return finder.find(written, bases)


def _splits_by_name(root: Path) -> dict[str, list[tuple[str, str | None]]]:
    lists = {split_name(file.stem): file for file in files_in(root, (".txt",))}
    found = (
        split_folders(root)
        or split_folders(root / "images")
        or {split: file for split, file in lists.items() if split in SPLITS}
    )
    return {split: [(place.name, str(place))] for split, place in found.items()}


def _names(content: dict[Any, Any], file: Path) -> list[str] | None:
    names, count = content.get("names"), content.get("nc")
    if isinstance(names, dict):
        by_number = {str(number).strip(): name for number, name in names.items()}
        names = [by_number.get(str(number)) for number in range(len(names))]
        if None in names:
            raise FeedlineError(
                f"{file}: `names` has no class {names.index(None)}; number them from 0, "
                "without gaps."
            )
    if names is None:
        names = _names_from_file(file.parent)
    if names is None and isinstance(count, int) and 0 < count <= MAX_CLASSES:
        names = list(range(count))
    if names is None:
        return None
    if not isinstance(names, list) or any(isinstance(n, list | dict | None) for n in names):
        raise FeedlineError(f"{file}: `names` must be a list of names, or map numbers to names.")
    if count is not None and str(count).strip() != str(len(names)):
        raise FeedlineError(f"{file}: `nc` is {count}, but there are {len(names)} names.")
    return [class_name(name) for name in names]


def _names_from_file(root: Path) -> list[str] | None:
    """The lines of classes.txt, which labelling tools leave wherever they write labels."""
    patterns = ("classes.txt", "*.names", "*/classes.txt", "[lL]abels/*/classes.txt")
    for pattern in (*patterns, "*/[lL]abels/classes.txt"):
        for file in sorted(f for f in root.glob(pattern) if not f.name.startswith(".")):
            return [class_name(line) for _, line in read_lines(file, MAX_LABEL_BYTES)]
    return None
