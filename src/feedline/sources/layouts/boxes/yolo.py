"""YOLO's text files: per image, a row of class, centre and size, in fractions, for each box."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar

from feedline.errors import FeedlineError, listing
from feedline.media.outline import Outline, ring
from feedline.sources.files.finder import Finder, without_namesakes
from feedline.sources.files.listing import (
    IMAGE_SUFFIXES,
    Roots,
    clean_name,
    files_like,
    glance,
    has_images,
    nested_split_of,
    scanned,
    stem,
    walk,
)
from feedline.sources.files.split_files import split_lists
from feedline.sources.files.text import MAX_LABEL_BYTES, MAX_TABLE_BYTES, read_lines, sample
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.indexing.packed import PackedLayout, address_of, record_id
from feedline.sources.layouts.boxes import per_image
from feedline.sources.layouts.boxes.layout import BoxLayout
from feedline.sources.layouts.boxes.packer import (
    ABSENT_IMAGE,
    LABELS_WITHOUT_IMAGE,
    BoxPacker,
    Corners,
)
from feedline.sources.layouts.boxes.yolo_config import (
    MAX_CLASSES,
    MAX_FRACTION,
    ROW,
    Config,
    Places,
    find_yaml,
    names_by_folder,
    read_config,
)
from feedline.sources.layouts.boxes.yolo_keypoints import YoloPoints
from feedline.sources.source import Note
from feedline.storage import tree
from feedline.storage.concurrency import concurrently
from feedline.storage.index import Index
from feedline.storage.path import StoragePath
from feedline.storage.urls import can_list

_COMMENTS = re.compile(r"(\s*#.*)*\s*")
# The last folder in a path that is one of these: images/train/a.jpg has labels/train/a.txt.
_TWIN = re.compile(r"(.*[/\\])(?:images|jpegimages|labels|annotations)(?=[/\\]|$)", re.IGNORECASE)


class YoloFiles(PackedLayout):
    format = "yolo"
    looks_like = "a data.yaml, or images with a YOLO .txt file each, beside them or in labels/"
    packer: ClassVar[type[BoxPacker]] = BoxPacker
    options = ("images",)

    def __init__(self, path: Path, split: str | None, images: Roots | None = None) -> None:
        arguments = (read_config(path), split, images)
        scan = partial(_scan, self.packer, *arguments)
        self._attach(stored_index(("yolo", self.kind, *arguments), scan))

    @classmethod
    def recognises(cls, path: Path) -> bool:
        if find_yaml(path):
            return True
        if not (files := [str(file) for file in cls.label_files(path)]):
            return False
        images = [str(path / file) for file in glance(path, IMAGE_SUFFIXES)]
        keys = set(map(_key, images))
        if any(concurrently(_is_label_file, [file for file in files if _key(file) in keys])):
            return True
        # The images of a few label files may not be among those that a glance has of very many.
        kinds = {(_folder(_key(i)), _folder(i), i.rpartition(".")[2]) for i in images}
        return any(
            tree.is_file(os.path.join(folder, f"{StoragePath(file).stem}.{suffix}"))
            and _is_label_file(file)
            for file in files[:8]
            for key, folder, suffix in kinds
            if key == _folder(_key(file))
        )

    @classmethod
    def recognises_with(cls, path: Path, options: Mapping[str, Any]) -> bool:
        if "images" in options and any(map(_is_label_file, map(str, cls.label_files(path)))):
            return True
        return cls.recognises(path)

    @classmethod
    def root_among(cls, levels: Sequence[Path]) -> Path:
        described = [level for level in levels if find_yaml(level)]
        return described[0] if described else super().root_among(levels)

    @classmethod
    def label_files(cls, path: Path) -> Sequence[Path]:
        return files_like(path, ".txt", _has_rows_or_none)

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        config = read_config(path)
        present = [s for s, places in config.splits.items() if any(at for _, at in places)]
        if config.splits and not present:
            raise _absent(config, [written for p in config.splits.values() for written, _ in p])
        return present

    @classmethod
    def splits_with(cls, path: Path, options: Mapping[str, Any]) -> list[str]:
        if "images" not in options:
            return cls.splits(path)
        config = read_config(path)
        return list(_lists(config)) or per_image.folder_splits(config.bases[0], ".txt")

    @classmethod
    def has_labels(cls, path: Path, split: str) -> bool:
        config = read_config(path)
        places = [StoragePath(at) for _, at in config.splits.get(split, []) if at]
        return not places or any(map(_may_have_labels, places))


class Yolo(BoxLayout, YoloFiles):
    relative = True


def _absent(config: Config, written: list[str]) -> FeedlineError:
    return FeedlineError(
        f"{config.origin} names {listing(written)}, but there is no such thing under "
        f"{config.bases[0]}; correct the path, or set `path:` to the dataset's folder."
    )


def _may_have_labels(place: Path) -> bool:
    if place.is_file():
        return bool(sample(place).strip())
    near = map(StoragePath, [str(place), *_label_folders(str(place))])
    return has_images(place) and any(any(glance(folder, (".txt",))) for folder in near)


def _has_rows_or_none(file: Path) -> bool:
    text = sample(file)
    return not text.strip() or _begins_with_row(text)


def _is_label_file(file: str) -> bool:
    text = sample(file)
    return _begins_with_row(text) or (not text.strip() and "labels" in StoragePath(file).parts[-3:])


def _begins_with_row(text: str) -> bool:
    comments = _COMMENTS.match(text)
    return bool(comments and ROW.match(text[comments.end() :]))


def _twin(path: str, name: str) -> str:
    found = _TWIN.match(path)
    return f"{found[1]}{name}{path[found.end() :]}" if found else path


def _label_folders(images: str) -> list[str]:
    """Beside labels/, an annotations/ may hold what they were converted from."""
    usual = [_twin(images, name) for name in ("Labels", "labels")]
    others = [_twin(images, name) for name in ("Annotations", "annotations")]
    return usual if any(map(tree.is_folder, usual)) else usual + others


def _key(file: str) -> str:
    """What an image and its label file have in common."""
    return clean_name(stem(_twin(file, "labels")))


def _scan(
    make: type[BoxPacker], config: Config, split: str | None, roots: Roots | None, watch: Watch
) -> Index:
    def read(pair: tuple[str, str | None]) -> list[tuple[int, str]]:
        if pair[1] is None:
            return []
        watch(pair[1])
        return [row for row in read_lines(pair[1], MAX_LABEL_BYTES) if not row[1].startswith("#")]

    packer = make(roots or config.bases[0], watch)
    if points := YoloPoints(config, watch) if make.wants_keypoints else None:
        packer.skeleton = points.skeleton
    places: Places = config.splits[split] if split and not roots else [(".", str(config.bases[0]))]
    if roots:
        pairs = _pairs_apart(config, roots, split, packer.notes, watch)
    else:
        pairs = _pairs(config, places, split, packer.notes, watch)
    folders = {_folder(file): _folder(image) for image, file in pairs if file}
    starts = [[StoragePath(folder) for folder in pair] for pair in folders.items()]
    names_in = dict(zip(folders, names_by_folder(config, starts, watch), strict=True))
    # One name given to two numbers is one class.
    joined = dict.fromkeys(n for names in (config.names, *names_in.values()) for n in names or ())
    labels = {name: label for label, name in enumerate(joined)}
    highest = 0
    for (image, file), rows in zip(pairs, scanned("Reading labels", read, pairs), strict=True):
        number = packer.add_image(image, file or image, 1, 1)
        names, extra = names_in[_folder(file)] if file else None, 0
        for line, row in rows:
            try:
                label, corners, rest, after = _parse_row(row, names, config.keypoints)
                keypoints = points.of(label, after) if points else None
            except ValueError as error:
                raise FeedlineError(f"{file}, line {line}: {error}.") from None
            highest, extra = max(highest, label), extra or (line if len(rest) == 1 else 0)
            label = labels[names[label]] if names else label
            outline = Outline([ring(rest)]) if rest[1:] and packer.wants_outlines else None
            packer.add_box(number, label, corners, line=line, outline=outline, keypoints=keypoints)
        if extra:
            kind = "label files whose sixth number, a confidence or a track id, is passed over"
            packer.notes.append(Note(kind, str(file), extra))
    classes = list(labels) or [str(label) for label in range(highest + 1)]
    return packer.pack(classes, listing(found for _, found in places))


def _folder(file: str) -> str:
    return os.path.dirname(file)  # noqa: PTH120


def _pairs(
    config: Config, places: Places, split: str | None, notes: list[Note], watch: Watch
) -> list[tuple[str, str | None]]:
    """The split's images, each with its label file."""
    finder, root = Finder(watch), config.bases[0]
    images: list[str] = []
    folders: set[str] = set()
    for written, place in places:
        if place is None:
            raise _absent(config, [written])
        if place.lower().endswith(IMAGE_SUFFIXES) and tree.is_file(place):
            images.append(place)
        elif tree.is_folder(place):
            folders.add(place)
            images += _under(place, IMAGE_SUFFIXES, watch)
        else:
            watch(place)
            images += _listed(place, [StoragePath(place).parent, *config.bases], finder, notes)
    if config.by_folder:
        images = [image for image in images if nested_split_of(record_id(root, image)) == split]
    if not (can_list(str(root)) or tree.inside(str(root))):
        files = [f"{stem(_twin(image, 'labels'))}.txt" for image in images]
        present = set(compress(files, scanned("Finding labels", tree.is_file, files)))
        return [(i, f if f in present else None) for i, f in zip(images, files, strict=True)]

    folders |= set(map(_folder, images))
    tops = sorted(f for f in folders if folders.isdisjoint(map(str, StoragePath(f).parents)))
    near = [*tops, *(f for found in concurrently(_label_folders, tops) for f in found)]
    under = partial(_under, suffixes=(".txt", *IMAGE_SUFFIXES), watch=watch)
    found = [file for files in concurrently(under, dict.fromkeys(near)) for file in files]
    texts = [file for file in found if file.lower().endswith(".txt")]
    # Where an image has a text file both beside it and in labels/, the second one counts.
    label_files = {_key(f): f for f in sorted(texts, key=lambda f: _twin(f, "labels") == f)}
    imaged = {_key(file) for file in found if not file.lower().endswith(".txt")}
    _note_orphans([label_files[key] for key in label_files.keys() - imaged], notes, watch)
    return [(image, label_files.get(_key(image))) for image in images]


def _listed(file: str, bases: list[Path], finder: Finder, notes: list[Note]) -> list[str]:
    lines = read_lines(file, MAX_TABLE_BYTES)
    names = [name for _, name in lines]
    found: list[str | None] = [None] * len(names)
    for base in dict.fromkeys(bases):
        if None in found:
            found = [a or b for a, b in zip(found, finder.images(names, [base]), strict=True)]
    found = without_namesakes(names, found)
    notes += [
        Note(ABSENT_IMAGE, file, *each) for each, f in zip(lines, found, strict=True) if not f
    ]
    return [image for image in found if image]


def _pairs_apart(
    config: Config, roots: Roots, split: str | None, notes: list[Note], watch: Watch
) -> list[tuple[str, str | None]]:
    """As `_pairs`, for images that lie in the folders of a source's `images`."""
    root, list_file = config.bases[0], _lists(config).get(split or "")
    files = per_image.files_of_split(root, roots, ".txt", split, list_file, notes, watch)
    image_of = per_image.match(dict.fromkeys(files.labels, ""), files.images)
    _note_orphans([os.path.join(root, f) for f in files.labels if f not in image_of], notes, watch)
    rest = per_image.unlabelled(files.own, image_of.values(), files.labels)
    pairs = [(address_of(roots, i), os.path.join(root, file)) for file, i in image_of.items()]
    return [*sorted(pairs), *((address_of(roots, image), None) for image in rest)]


def _lists(config: Config) -> dict[str, Path]:
    first = {split: places[0][1] or "" for split, places in config.splits.items() if places}
    named = {split: StoragePath(at) for split, at in first.items() if at.lower().endswith(".txt")}
    return dict(named) or split_lists(config.bases[0])


def _note_orphans(files: list[str], notes: list[Note], watch: Watch) -> None:
    def is_label_file(file: str) -> bool:
        watch(file)
        return _is_label_file(file)

    orphans = compress(files, concurrently(is_label_file, files))
    notes += [Note(LABELS_WITHOUT_IMAGE, file) for file in orphans]


def _under(folder: str, suffixes: tuple[str, ...], watch: Watch) -> list[str]:
    watch(folder)
    files = walk(StoragePath(folder), suffixes, watch) if StoragePath(folder).is_dir() else ()
    return sorted(os.path.join(folder, file) for file in files)


def _parse_row(
    row: str, names: list[str] | None, keypoints: bool
) -> tuple[int, Corners, list[float], list[float]]:
    """A row's class, box, polygon or sixth number, and keypoints. May raise `ValueError`."""
    if "," in row and "." not in row and re.search(r"\d,\d+[\s;]+\d", row):
        raise ValueError("the numbers have decimal commas; write 0.5, not 0,5")
    try:
        label, *values = map(float, row.replace(",", " ").split())
    except ValueError:
        raise ValueError(f'"{row[:60]}" is not a row of numbers') from None
    values, points = (values[:4], values[4:]) if keypoints else (values, [])
    extra = [values.pop()] if len(values) == 5 else []
    if extra and not (extra[0] >= 0 and (extra[0] <= 1 or extra[0].is_integer())):
        raise ValueError(
            f"its sixth number, {extra[0]:g}, is neither a confidence nor a track id; "
            "write a turned box as its four corners"
        )
    if len(values) < 4 or len(values) % 2:
        raise ValueError(
            f"the row has {len(values) + 1} numbers; it needs a class and then x, y, width and "
            "height, or the points of a polygon"
        )
    count = len(names) if names else MAX_CLASSES
    if not (label.is_integer() and 0 <= label < count):
        known = f" ({listing(names, 8)})" if names else ""
        raise ValueError(f"there is no class {label:g}; they are numbered 0 to {count - 1}{known}")
    for value in values:
        if not abs(value) <= MAX_FRACTION:
            raise ValueError(
                f"{value:g} is not a fraction of the image; "
                "divide pixel coordinates by the image's width and height"
            )
    if len(values) == 4:
        x, y, width, height = values
        corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        return int(label), corners, extra, points
    xs, ys = values[::2], values[1::2]
    return int(label), (min(xs), min(ys), max(xs), max(ys)), values, []
