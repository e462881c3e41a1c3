"""YOLO's text files: per image, a row of class, centre and size, in fractions, for each box."""

import os
import re
from functools import partial
from itertools import islice
from pathlib import Path
from typing import ClassVar

from feedline.errors import FeedlineError, listing
from feedline.media.outline import Outline, ring
from feedline.sources.files.finder import Finder
from feedline.sources.files.listing import IMAGE_SUFFIXES, clean_name, glance, stem, walk
from feedline.sources.files.text import MAX_LABEL_BYTES, MAX_TABLE_BYTES, read_lines, sample
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.indexing.packed import PackedLayout
from feedline.sources.layouts.boxes.layout import BoxLayout
from feedline.sources.layouts.boxes.packer import (
    ABSENT_IMAGE,
    LABELS_WITHOUT_IMAGE,
    BoxPacker,
    Corners,
)
from feedline.sources.layouts.boxes.yolo_config import MAX_CLASSES, Config, find_yaml, read_config
from feedline.sources.source import Note
from feedline.storage.index import Index
from feedline.storage.path import StoragePath

MAX_FRACTION = 1.5  # up to here a box overhangs its image; beyond, the numbers are pixels
_ROW = re.compile(r"\s*\d+(\.0*)?([ \t,;]+[-+.\deE]+){4}")
# The last folder in a path that is one of these: images/train/a.jpg has labels/train/a.txt.
_TWIN = re.compile(r"(.*[/\\])(?:images|jpegimages|labels)(?=[/\\]|$)", re.IGNORECASE)


class YoloFiles(PackedLayout):
    format = "yolo"
    looks_like = "a data.yaml, or images with a YOLO .txt file each, beside them or in labels/"
    packer: ClassVar[type[BoxPacker]] = BoxPacker

    def __init__(self, path: Path, split: str | None) -> None:
        config = read_config(path)
        scan = partial(_scan, self.packer, config, split)
        self._attach(stored_index(("yolo", self.kind, config, split), scan))

    @classmethod
    def recognises(cls, path: Path) -> bool:
        if find_yaml(path):
            return True
        texts = (str(path / file) for file in glance(path, (".txt",)))
        return any(_is_label_file(text) and _has_image(text) for text in islice(texts, 200))

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        config = read_config(path)
        present = [s for s, places in config.splits.items() if any(at for _, at in places)]
        if config.splits and not present:
            raise _absent(config, [written for p in config.splits.values() for written, _ in p])
        return present


class Yolo(BoxLayout, YoloFiles):
    relative = True


def _absent(config: Config, written: list[str]) -> FeedlineError:
    return FeedlineError(
        f"{config.origin} names {listing(written)}, but there is no such thing under "
        f"{config.bases[0]}; correct the path, or set `path:` to the dataset's folder."
    )


def _is_label_file(file: str) -> bool:
    text = sample(file)
    return bool(_ROW.match(text)) or (not text.strip() and "labels" in StoragePath(file).parts[-3:])


def _has_image(label_file: str) -> bool:
    twins = (_twin(label_file, name) for name in ("images", "Images", "JPEGImages"))
    stems = {form(stem(path)) for path in (label_file, *twins) for form in (str, clean_name)}
    suffixes = (*IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES))
    return any(StoragePath(s + suffix).exists() for s in stems for suffix in suffixes)


def _twin(path: str, name: str) -> str:
    found = _TWIN.match(path)
    return f"{found[1]}{name}{path[found.end() :]}" if found else path


def _key(file: str) -> str:
    """What an image and its label file have in common."""
    return clean_name(stem(_twin(file, "labels")))


def _scan(make: type[BoxPacker], config: Config, split: str | None, watch: Watch) -> Index:
    packer = make(config.bases[0], watch)
    whole: list[tuple[str, str | None]] = [(".", str(config.bases[0]))]
    places = config.splits[split] if split else whole
    images, label_files = _find_files(config, places, packer.notes, watch)
    # One name given to two numbers is one class.
    labels = {name: label for label, name in enumerate(dict.fromkeys(config.names or ()))}
    highest = 0
    for image in images:
        file = label_files.get(_key(image))
        number = packer.add_image(image, file or image, 1, 1)
        if file is None:
            continue
        watch(file)
        for line, row in read_lines(file, MAX_LABEL_BYTES):
            if row.startswith("#"):
                continue
            try:
                label, corners, points = _parse_row(row, config)
            except ValueError as error:
                raise FeedlineError(f"{file}, line {line}: {error}.") from None
            highest = max(highest, label)
            label = labels[config.names[label]] if config.names else label
            outline = Outline([ring(points)]) if points and packer.wants_outlines else None
            packer.add_box(number, label, corners, line=line, outline=outline)
    classes = list(labels) or [str(label) for label in range(highest + 1)]
    return packer.pack(classes, listing(found for _, found in places))


def _find_files(
    config: Config, places: list[tuple[str, str | None]], notes: list[Note], watch: Watch
) -> tuple[list[str], dict[str, str]]:
    """The split's images, and the label files near them by `_key`."""
    finder = Finder(watch)
    images: list[str] = []
    folders: set[str] = set()
    for written, place in places:
        if place is None:
            raise _absent(config, [written])
        if StoragePath(place).is_dir():
            folders.add(place)
            images += _under(place, IMAGE_SUFFIXES, watch)
            continue
        watch(place)
        bases = [StoragePath(place).parent, *config.bases]
        for line, name in read_lines(place, MAX_TABLE_BYTES):
            if image := next(filter(None, (finder.image(name, base) for base in bases)), None):
                images.append(image)
            else:
                notes.append(Note(ABSENT_IMAGE, place, line, name))

    folders |= {os.path.dirname(image) for image in images}  # noqa: PTH120
    tops = sorted(f for f in folders if folders.isdisjoint(map(str, StoragePath(f).parents)))
    near = [*tops, *(_twin(top, name) for top in tops for name in ("Labels", "labels"))]
    texts = [file for folder in dict.fromkeys(near) for file in _under(folder, (".txt",), watch)]
    # Where an image has a text file both beside it and in labels/, the second one counts.
    label_files = {_key(f): f for f in sorted(texts, key=lambda f: _twin(f, "labels") == f)}
    imaged = {_key(image) for top in tops for image in _under(top, IMAGE_SUFFIXES, watch)}
    for key in label_files.keys() - imaged:
        watch(label_files[key])
        if _is_label_file(label_files[key]):
            notes.append(Note(LABELS_WITHOUT_IMAGE, label_files[key]))
    return images, label_files


def _under(folder: str, suffixes: tuple[str, ...], watch: Watch) -> list[str]:
    watch(folder)
    files = walk(StoragePath(folder), suffixes, watch) if StoragePath(folder).is_dir() else ()
    return sorted(os.path.join(folder, file) for file in files)


def _parse_row(row: str, config: Config) -> tuple[int, Corners, list[float]]:
    """A row's class, box and polygon, if any. A `ValueError` says what is wrong with it."""
    if "," in row and "." not in row and re.search(r"\d,\d+[\s;]+\d", row):
        raise ValueError("the numbers have decimal commas; write 0.5, not 0,5")
    try:
        label, *values = map(float, row.replace(",", " ").split())
    except ValueError:
        raise ValueError(f'"{row[:60]}" is not a row of numbers') from None
    if config.keypoints:
        values = values[:4]
    if len(values) < 4 or len(values) % 2:
        raise ValueError(
            f"the row has {len(values) + 1} numbers; it needs a class and then x, y, width and "
            "height, or the points of a polygon"
        )
    count = len(config.names) if config.names else MAX_CLASSES
    if not (label.is_integer() and 0 <= label < count):
        names = f" ({listing(config.names, 8)})" if config.names else ""
        raise ValueError(f"there is no class {label:g}; they are numbered 0 to {count - 1}{names}")
    for value in values:
        if not abs(value) <= MAX_FRACTION:
            raise ValueError(
                f"{value:g} is not a fraction of the image; "
                "divide pixel coordinates by the image's width and height"
            )
    if len(values) == 4:
        x, y, width, height = values
        return int(label), (x - width / 2, y - height / 2, x + width / 2, y + height / 2), []
    xs, ys = values[::2], values[1::2]
    return int(label), (min(xs), min(ys), max(xs), max(ys)), values
