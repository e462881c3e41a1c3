"""Where a YOLO dataset's splits are and what its classes are called, with or without data.yaml."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

from feedline.errors import FeedlineError, listing
from feedline.sources.files.finder import Finder
from feedline.sources.files.listing import (
    IMAGE_FOLDERS,
    IMAGE_SUFFIXES,
    SPLITS,
    files_in,
    glance,
    has_images,
    nested_splits,
    split_folders,
    split_name,
    subfolders,
)
from feedline.sources.files.memory import remembered
from feedline.sources.files.split_files import lists_in
from feedline.sources.files.text import MAX_LABEL_BYTES, read_limited, read_lines, read_text, sample
from feedline.sources.indexing.index import Watch
from feedline.sources.indexing.packed import class_name
from feedline.storage.concurrency import concurrently
from feedline.storage.path import StoragePath
from feedline.system import yamlfile

MAX_CLASSES = 100_000
MAX_FRACTION = 1.5  # up to here a box overhangs its image; beyond, the numbers are pixels
_CLASS_KEYS = re.compile(r"""^\{?["']?(names|nc)["']?\s*:""", re.MULTILINE)
_NAMES_KEY = re.compile(r"^names\s*:", re.MULTILINE)
_SPLIT_KEYS = re.compile(r"""\b(names|nc|train(ing)?|val(id|idation)?|test)["']?\s*:""")
ROW = re.compile(r"^[ \t]*\d+(\.0*)?([ \t,;]+[-+.\deE]+){4}", re.MULTILINE)
_SETTING = re.compile(r"""(?:^|[\r\n])\s*(train|valid|test|names)\s*=[ \t"']*([^\r\n"'#]+)""")
_NAMES = re.compile(r"(^|/)_?classes\.txt$|\.(names|labels)$", re.IGNORECASE)
Places = list[tuple[str, str | None]]  #: each as written, and where that is, if anywhere


class Config(NamedTuple):
    origin: Path  #: the YAML file, or the folder of a dataset without one
    bases: list[Path]  #: what paths are relative to; the first is the dataset's root
    splits: dict[str, Places]  #: folders, images and lists of images
    names: list[str] | None  #: None if only the label files can tell
    keypoints: bool = False  #: whether rows go on with points after their box
    by_folder: bool = False  #: whether each split is the train/ or val/ folders all over the root
    declares_names: bool = False  #: if not, each folder may have its own file of them


@remembered
def find_yaml(path: Path) -> list[Path]:
    """The files that could be the data.yaml of the dataset at `path`."""
    if os.path.lexists(named := path / "data.yaml") and not named.is_file():
        raise FeedlineError(f"{named} is not a file, or is a link to one that is missing.")
    files = [path] if path.is_file() else files_in(path, (".yaml", ".yml"))[:64]
    usual = [file for file in files if file.stem.lower() == "data"]
    keyed = [file for file in usual if _SPLIT_KEYS.search(sample(file))]
    return keyed or [file for file in files if _CLASS_KEYS.search(sample(file))] or usual


def read_yaml(file: Path) -> Any:
    return yamlfile.parse_yaml(read_limited(file, yamlfile.MAX_BYTES), str(file))


@remembered
def read_config(path: Path) -> Config:
    files = [path] if path.is_file() else find_yaml(path)
    if len(files) > 1:
        raise FeedlineError(
            f"{path} has several YOLO files ({listing(file.name for file in files)}); "
            "give the one you mean as the source's path."
        )
    if not files:
        return _darknet(path) or _by_name(Config(path, [path], {}, _names_from_file(path)))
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
    names, declares = _names(content, file), content.get("names") is not None
    config = Config(file, bases, splits, names, "kpt_shape" in content, declares_names=declares)
    return config if splits else _by_name(config)


def _darknet(root: Path) -> Config | None:
    """What a Darknet .data file adds to the names of the files: that test.txt validates, say."""
    files = [file for file in files_in(root, (".data",))[:8] if _SETTING.search(sample(file))]
    if len(files) != 1:
        return None
    finder, settings = Finder(Watch()), _SETTING.findall(read_text(files[0], MAX_LABEL_BYTES))
    found = {key: at for key, written in settings if (at := finder.find(written, [root]))}
    names = read_names(file) if (file := found.pop("names", None)) else _names_from_file(root)
    config = _by_name(Config(root, [root], {}, names, declares_names=bool(file)))
    lists = {k: at for k, at in found.items() if k == "train" or at != found.get("train")}
    splits: dict[str, Places] = {split_name(key): [(at, at)] for key, at in lists.items()}
    return config if config.by_folder else config._replace(splits=splits | config.splits)


def _paths(value: Any) -> list[str]:
    return [str(entry) for entry in (value if isinstance(value, list) else [value])]


def _locate(written: str, bases: list[Path], finder: Finder) -> str | None:
    if set(written) <= set("./"):  # `.` and `..` are in no listing
        return str((bases[0] / written).resolve() if ".." in written else bases[0])
    return finder.find(written, bases)


def _by_name(config: Config) -> Config:
    """With the splits that the names of folders or lists tell."""
    root = config.bases[0]
    tops = [root, *(folder for folder in subfolders(root) if folder.name.lower() in IMAGE_FOLDERS)]
    if found := next((top for top in tops if split_folders(top)), None):
        places = split_folders(found, has_images)
    else:
        lists = {s: f for s, f in lists_in(root, root).items() if not ROW.search(sample(f))}
        places = lists or next(filter(None, (split_folders(t, has_images) for t in tops)), {})
    if not places and (nested := nested_splits(root, IMAGE_SUFFIXES)):
        return config._replace(splits={s: [(".", str(root))] for s in nested}, by_folder=True)
    return config._replace(splits={s: [(at.name, str(at))] for s, at in places.items()})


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
    return next(map(read_names, names_files(root).values()), None)


@remembered
def names_files(root: Path) -> dict[Path, Path]:
    """The files of class names that labelling tools leave, by their folder, from the top down."""
    files = list(glance(root, (".txt", ".names", ".labels")))
    # A glance has only some of the text files of a large folder.
    usual = list({(root / file).with_name("classes.txt") for file in files})
    found = set(compress(usual, concurrently(lambda file: file.is_file(), usual)))
    found |= {root / file for file in files if _NAMES.search(file)}
    inner = (root / file for file in glance(root, (".yaml",)) if file.endswith("/data.yaml"))
    found |= {file for file in inner if _NAMES_KEY.search(sample(file))}  # of joined exports
    by_folder: dict[Path, Path] = {}
    for file in sorted(found, key=lambda file: (len(file.parts), file.suffix != ".txt", file)):
        by_folder.setdefault(file.parent, file)
    return by_folder


def read_names(file: str | Path) -> list[str]:
    if (path := StoragePath(file)).suffix == ".yaml":
        content = read_yaml(path)
        return (isinstance(content, dict) and content.get("names") and _names(content, path)) or []
    return [class_name(line) for _, line in read_lines(file, MAX_LABEL_BYTES)]


def names_by_folder(
    config: Config, folders: Iterable[Sequence[Path]], watch: Watch
) -> list[list[str] | None]:
    """For each label folder and its images' folder: the names in the nearest file above them."""
    root, files = config.bases[0], names_files(config.bases[0])
    read = cache(read_names)

    def nearest(starts: Sequence[Path]) -> list[str] | None:
        above = {f for start in starts for f in (start, *start.parents) if f.is_relative_to(root)}
        for folder in sorted(above, key=lambda f: (-len(f.parts), f not in starts[:1], f)):
            watch(file := files.get(folder, folder / "classes.txt"))
            if file.is_file():
                return read(file)
        if len({tuple(read(file)) for file in files.values()}) > 1:
            raise FeedlineError(
                f"{starts[0]} has no file of class names, and those of other folders differ "
                f"({listing(files.values(), 3)}); copy the right one into it."
            )
        return config.names

    return [config.names if config.declares_names else nearest(each) for each in folders]
