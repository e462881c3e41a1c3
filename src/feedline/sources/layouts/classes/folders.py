"""One folder per class, with or without a folder per split above or below them."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import compress, islice
from pathlib import Path

from feedline.errors import FeedlineError, listing
from feedline.sources.files.listing import (
    IMAGE_FOLDERS,
    IMAGE_SUFFIXES,
    OTHER_SPLITS,
    PLAIN_WORDS,
    SIDE_FOLDERS,
    about_images,
    clean_name,
    files_in,
    glance,
    has_images,
    nested_split_of,
    nested_splits,
    scanned,
    split_folders,
    split_in,
    stem,
    subfolders,
    walk,
    words,
)
from feedline.sources.files.memory import remembered
from feedline.sources.files.split_files import bare_name
from feedline.sources.files.text import MAX_TABLE_BYTES, read_lines, sample
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.indexing.packed import LabelLayout, class_name, pack_labels
from feedline.sources.source import Note
from feedline.storage.index import Index
from feedline.storage.tree import entries

_MASK_FOLDERS = {"masks", "annotations", "labels"}
_UNSORTED = {*PLAIN_WORDS, "unknown", "unlabeled", "unlabelled", "all"}
_NO_CLASSES = {*SIDE_FOLDERS, "images", "imgs", "labels", "unlabeled", "unlabelled", "unsorted"}
_TRUTHS = {"labels", "annotations", "gt", "groundtruth"}  # but a "label" is a thing to photograph
_MASK_MARK = re.compile(r"(?i)[_-]mask(_\d+)?$")


class ClassFolders(LabelLayout):
    format = "folders"
    looks_like = "a folder of images per class, with or without train/ and val/ above them"

    def __init__(self, path: Path, split: str | None) -> None:
        arguments = (path, split, _top(path, split), _key_file(path, split))
        self._attach(stored_index(("folders", *arguments), partial(_scan, *arguments)))

    @classmethod
    def recognises(cls, path: Path) -> bool:
        splits: list[str | None] = [*_splits(path)]
        return any(_holds_classes(_top(path, split)) for split in splits or [None])

    @classmethod
    def root_among(cls, levels: Sequence[Path]) -> Path:
        return max(levels, key=lambda at: (len(_splits(at)), cls.has_several(at)))

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return list(_splits(path)) or _splits_in_classes(path)

    @classmethod
    def has_labels(cls, path: Path, split: str) -> bool:
        return not _is_unsorted(path, split) or bool(_key_file(path, split))

    @classmethod
    def has_several(cls, path: Path) -> bool:
        """Whether it has two classes or more."""
        folders = _class_folders(_top(path, _main_split(path)))
        return len(list(islice((f for f in folders if f.name.lower() not in SIDE_FOLDERS), 2))) > 1

    @classmethod
    def doubt(cls, path: Path) -> str | None:
        """Why one of the folders that it would take for classes may be something else."""
        top = _top(path, _main_split(path))
        folders = subfolders(top)
        names = {folder.name for folder in folders}
        odd = [f for f in folders if _is_odd_class(f.name) and has_images(f)]
        if odd and len(odd) < len(names) - 1:
            return f"{odd[0]} lies among class folders, but is not called like a class"
        if truth := next((f for f in folders if _is_truth_of(f, folders)), None):
            return f"{truth} lies among class folders, but seems to hold another's masks"
        if len(splits := [*split_folders(top, has_images).values()]) > 1:
            return f"{splits[0]} and {splits[1].name} would be classes, but are called like splits"
        images = Counter(file.partition("/")[0] for file in glance(top, IMAGE_SUFFIXES))
        for folder in folders[:32]:
            inner = {each.name for each in subfolders(folder)}
            if len(inner & names) > 1:
                return f"{folder} lies among class folders, but holds those classes again"
            rest = images.total() - images[folder.name]
            is_most = rest <= min(8, images[folder.name] / 4) or (odd and folder not in odd)
            if (is_most or _is_plain(folder.name, OTHER_SPLITS)) and _first_two(folder)[1:]:
                return f"{folder} would be a class, but holds class folders itself"
        if folders[1:] and all(_is_plain(name) for name in names):
            return f"{folders[0]} would be a class, but is called like a part of a dataset"
        shared = [name for name in _shared_below(top) if not re.search(r"\d", name)]
        if len(shared) > max(4, len(names)):
            return f"{folders[0]} would be a class, but holds class folders itself"
        if _main_split(path) == "train" and "val" in _splits(path):
            held = {clean_name(folder.name) for folder in subfolders(_top(path, "val"))}
            if len(held) > 1 and held.isdisjoint(_class_names(path)):
                return f"{folders[0]} would be a class, but validation has wholly other folders"
        return None

    @classmethod
    def notes_on(cls, path: Path) -> list[Note]:
        """What makes it less sure that these are the classes, and that all are for training."""
        top, notes = _top(path, _main_split(path)), []
        if not (doubt := cls.doubt(path)) and len(shared := _shared_below(top)) > 1:
            doubt = f"each holds {listing(shared, 3)}; if those are the classes, give one as path"
        if doubt:
            notes.append(Note("doubtful class folders taken for classes", str(path), detail=doubt))
        root = path.parent if path.name.lower() in IMAGE_FOLDERS else path
        for folder in () if cls.splits(path) else (root, root / "meta"):
            for file in files_in(folder, (".txt",)):
                if "test" in words(file.stem):
                    detail = "its images are trained on too; to keep them out, use a table"
                    notes.append(Note("lists of test images passed over", str(file), detail=detail))
        return notes

    @classmethod
    def class_of(cls, path: Path) -> dict[str, str]:
        """For some of the training images, by bare name. Names in several classes are left out."""
        found: dict[str, set[str]] = {}
        for file in glance(_top(path, _main_split(path)), IMAGE_SUFFIXES):
            found.setdefault(bare_name(file), set()).add(file.rpartition("/")[0].partition("/")[0])
        return {image: min(names) for image, names in found.items() if len(names) == 1}

    @classmethod
    def inner_datasets(cls, path: Path) -> list[Path]:
        """Its would-be classes that have splits of their own."""
        if cls.splits(path) or not nested_splits(path, IMAGE_SUFFIXES):
            return []
        return [folder for folder in subfolders(path)[:32] if nested_splits(folder, IMAGE_SUFFIXES)]


@remembered
def _splits(path: Path) -> dict[str, Path]:
    """Beside bus/ and car/, a train/ that holds no folders is a class."""
    splits = split_folders(path, has_images)
    if not splits or any(_first_two(split) for split in splits.values()):
        return splits
    others = (folder for folder in _class_folders(path) if not split_in(folder.name))
    return {} if any(others) else splits


@remembered
def _splits_in_classes(path: Path) -> list[str]:
    """Those of cat/train/ and cat/val/."""
    trains = [split_folders(folder).get("train") for folder in _first_two(path)]
    is_so = len(trains) > 1 and all(train and len(_first_two(train)) < 2 for train in trains)
    return nested_splits(path, IMAGE_SUFFIXES) if is_so else []


def _main_split(path: Path) -> str | None:
    splits = _splits(path)
    return next((split for split in ("train", "trainval", *splits) if split in splits), None)


@remembered
def _top(path: Path, split: str | None) -> Path:
    """The folder that the split's classes are in, which may be seg_train/seg_train/."""
    if not (folder := _splits(path).get(split or "")):
        return path
    known = set() if split == _main_split(path) else _class_names(path)
    while len(inner := _first_two(folder)) == 1 and inner[0].name not in {*known, "JPEGImages"}:
        below = _first_two(inner[0])
        if not below or not (below[1:] or split_in(inner[0].name) or below[0].name in known):
            break
        folder = inner[0]
    return folder


def _class_names(path: Path) -> set[str]:
    return {clean_name(folder.name) for folder in subfolders(_top(path, _main_split(path)))}


def _class_folders(top: Path) -> Iterator[Path]:
    return filter(has_images, subfolders(top))


def _first_two(top: Path) -> list[Path]:
    return list(islice(_class_folders(top), 2))


def _holds_classes(top: Path) -> bool:
    """An images/ is not a class if it is alone or beside masks/: its labels are somewhere else."""
    names = {folder.name.lower() for folder in subfolders(top)}
    if IMAGE_FOLDERS & names and _MASK_FOLDERS & names:
        return False
    if len(_splits(top)) > 1:  # under a wrapper that is itself called like a split
        return False
    if len(lone := _first_two(top)) == 1:  # a wrapper around images/ or splits is no class either
        places = {p for file in glance(lone[0], IMAGE_SUFFIXES) for p in file.split("/")[:-1]}
        if any(_is_about_images(place) or split_in(place) for place in places):
            return False
    return any(not _is_about_images(folder.name) for folder in _class_folders(top))


def _is_plain(name: str, more: Collection[str] = ()) -> bool:
    """Whether it has words, and none that could name a class."""
    return bool(found := words(name)) and all(w in PLAIN_WORDS or w in more for w in found)


def _is_about_images(name: str) -> bool:
    """As image_2 and images_part_1 are, unlike cat_images."""
    return name.lower() in IMAGE_FOLDERS or (about_images(name) and _is_plain(name))


def _is_odd_class(name: str) -> bool:
    """There are trains, and valid tickets."""
    is_split = _is_plain(name, ("test", "testing", "val", "validation")) and split_in(name)
    return bool(is_split) or name.lower() in _NO_CLASSES


def _is_truth_of(folder: Path, folders: Sequence[Path]) -> bool:
    """Whether it is called like labels, and has the names of another folder's images."""
    if "".join(words(folder.name)) not in _TRUTHS:
        return False
    others = (other for other in folders[:8] if other != folder)
    own, *rest = (set(map(bare_name, glance(f, IMAGE_SUFFIXES))) for f in (folder, *others))
    return bool(own) and own in rest


def _shared_below(top: Path) -> list[str]:
    """The names of the folders that its would-be classes all hold, as copies of a dataset do."""
    held = [{each.name for each in subfolders(f)} for f in islice(_class_folders(top), 8)]
    shared = set.intersection(*held) if held[1:] else set()
    return sorted(name for name in shared if not split_in(name) and not _is_mask_side(name))


def _is_mask_side(name: str) -> bool:
    return name.lower() in IMAGE_FOLDERS or name.lower() in _MASK_FOLDERS


def _masks_among(class_of: Collection[str]) -> list[str]:
    """Such as cat/masks/1.png beside cat/images/1.jpg, or 1_mask.png beside 1.jpg."""
    twins = {}
    for file in class_of:
        if "mask" not in file.lower():
            continue
        folder, name = os.path.split(stem(file))
        above, last = os.path.split(folder)
        bare = _MASK_MARK.sub("", name)
        if last.lower() == "masks":
            twins[file] = [os.path.join(above, each, bare).lower() for each in IMAGE_FOLDERS]
        elif bare != name and file.lower().endswith((".png", ".tif", ".tiff", ".gif", ".bmp")):
            twins[file] = [os.path.join(folder, bare).lower()]
    stems = {stem(file).lower() for file in class_of} if twins else set()
    return [file for file, images in twins.items() if not stems.isdisjoint(images)]


def _is_unsorted(path: Path, split: str | None) -> bool:
    """Whether the split's images lie in no folder, or in one such as images/ or test/."""
    if split not in _splits(path):
        return False
    found = _first_two(_top(path, split))
    if len(found) != 1 or found[0].name in _class_names(path):
        return not found
    return bool(split_in(found[0].name)) or _is_plain(found[0].name, _UNSORTED)


@remembered
def _key_file(path: Path, split: str | None) -> Path | None:
    """For an unsorted split, a file whose lines each begin with an image and a training class."""
    if not split or not _is_unsorted(path, split):
        return None
    folder, known = _splits(path)[split], _class_names(path)
    files = files_in(folder, (".txt", ".csv", ".tsv"))[:8]
    files += [f for f in files_in(path, (".txt", ".csv", ".tsv")) if split_in(f.stem) == split]
    for file in files:
        rows = [_image_and_class(line, known) for line in sample(file).splitlines()[:4]]
        if "submission" not in file.name.lower() and any(row[1] in known for row in rows):
            return file
    return None


def _image_and_class(line: str, known: set[str]) -> tuple[str, str]:
    """More may follow the class in its cell, as ImageNet's boxes do."""
    mark = next((mark for mark in "\t,;" if mark in line), None)
    image, name, *_ = [class_name(cell).strip('"') for cell in (*line.split(mark), "", "")]
    first = name.partition(" ")[0]
    return bare_name(image), first if name not in known and first in known else name


def _scan(path: Path, split: str | None, top: Path, key: Path | None, watch: Watch) -> Index:
    def holds_images(folder: Path) -> bool:
        watch(folder)
        names = (entry.name.lower() for entry in entries(str(folder)))
        at_top = any(name.endswith(IMAGE_SUFFIXES) for name in names)  # spares a walk's calls
        return at_top or any(walk(folder, IMAGE_SUFFIXES, watch))

    watch(path)
    class_of, notes, known = {}, [], []
    is_below, is_unsorted = split and split not in _splits(path), _is_unsorted(path, split)
    keyed = _read_key(key, _class_names(path), watch) if key else {}
    prefix = os.path.join(top, "")
    for file in walk(top, IMAGE_SUFFIXES, watch):
        name, inside, rest = file.partition("/")
        if is_below and (own := nested_split_of(rest)) != split:
            if split == "train" and not own:
                notes.append(Note("images outside any split left out", str(top / file)))
        elif name := keyed.get(bare_name(file), "") if is_unsorted else inside and name:
            class_of[prefix + file] = clean_name(name)
        else:
            kind = "images without a class" if key else "images outside any class folder"
            notes.append(Note(f"{kind} left out", str(top / file)))
    for mask in _masks_among(class_of):
        del class_of[mask]
        notes.append(Note("masks of other images left out", mask))
    if not class_of:
        cure = " Sort its images into them, or set `val: []` and a `holdout`."
        raise FeedlineError(
            f"{top} has no class folders with images in them.{cure if split == 'val' else ''}"
        )
    if is_below or (split not in (None, "train") and "train" in _splits(path)):
        watch(train := _top(path, "train"))
        folders = subfolders(train)
        held = compress(folders, scanned("Listing classes", holds_images, folders))
        known = [clean_name(folder.name) for folder in held]
    return pack_labels(path, class_of, known, notes)


def _read_key(file: Path, known: set[str], watch: Watch) -> dict[str, str]:
    watch(file)
    class_of: dict[str, str] = {}
    for line, text in read_lines(file, MAX_TABLE_BYTES):
        image, name = _image_and_class(text, known)
        if name and class_of.setdefault(image, name) != name:
            classes = listing([class_of[image], name])
            raise FeedlineError(f"{file}, line {line}: {image} has two classes ({classes}).")
    return class_of
