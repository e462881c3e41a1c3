"""Pascal VOC: an XML file per image, with splits as lists in ImageSets/ or as folders."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

from feedline.sources.files.listing import (
    IMAGE_FOLDERS,
    IMAGE_SUFFIXES,
    SPLITS,
    clean_name,
    files_in,
    glance,
    split_in,
    split_name,
    stem,
    subfolders,
    walk,
)
from feedline.sources.files.text import MAX_TABLE_BYTES, read_lines, sample
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.indexing.packed import class_order
from feedline.sources.layouts.boxes.layout import BoxLayout
from feedline.sources.layouts.boxes.packer import ABSENT_IMAGE, LABELS_WITHOUT_IMAGE, BoxPacker
from feedline.sources.layouts.boxes.voc_xml import object_lines, read_annotation
from feedline.sources.source import Note
from feedline.storage.index import Index

_ROLES = {*IMAGE_FOLDERS, "annotations", "annotation", "labels", "xml", "xmls", "json", "jsons"}
_MASKS = re.compile(r"(^|/)(segmentation(class|object)\w*|masks?)/", re.IGNORECASE)


class Voc(BoxLayout):
    format = "voc"
    looks_like = "images with a Pascal VOC .xml file each, beside them or in Annotations/"

    def __init__(self, path: Path, split: str | None) -> None:
        root = dataset_folder(path)
        lists = split_lists(root)
        follows = split not in (None, "train") and "train" in self.splits(path)
        known = Voc(path, "train").classes if follows else []
        arguments = (root, split, lists.get(split or ""), known)
        self._attach(stored_index(("voc", *arguments), partial(_scan, *arguments)))

    @classmethod
    def recognises(cls, path: Path) -> bool:
        root = dataset_folder(path)
        files = islice(glance(root, (".xml",)), 200)
        return any(re.search(r"<annotation[\s>]", sample(root / file)) for file in files)

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        root = dataset_folder(path)
        return list(split_lists(root)) or folder_splits(root)


def dataset_folder(path: Path) -> Path:
    """The folder itself, or the one dataset in it, as in VOCdevkit/VOC2007."""
    inner = [*path.glob("*/ImageSets"), *path.glob("VOCdevkit/*/ImageSets")]
    return inner[0].parent if len(inner) == 1 and not (path / "ImageSets").exists() else path


def split_lists(root: Path, *first: str) -> dict[str, Path]:
    """The lists of image names that are not empty, by split. Looks in `first` first."""
    for folder in (root / name for name in (*first, "ImageSets/Main", "ImageSets", "")):
        lists = {split_name(file.stem): file for file in files_in(folder, (".txt",))}
        usual = {s: f for s, f in lists.items() if s in (*SPLITS, "trainval") and sample(f).strip()}
        if usual:
            return usual
    return {}


def folder_splits(root: Path, suffix: str = ".xml") -> list[str]:
    """The splits of train/Annotations/ or of Annotations/train/. One among others is a class."""
    holders = [folder for folder in subfolders(root) if any(glance(folder, (suffix,)))]
    below = [f for holder in holders for f in subfolders(holder) if any(glance(f, (suffix,)))]
    for level in (holders, below):
        named = [split_in(folder.name) for folder in level]
        splits = sorted({split for split in named if split})
        if len(splits) > 1 or (splits and all(named)):
            return splits
    return []


def _scan(
    root: Path, split: str | None, list_file: Path | None, known: Sequence[str], watch: Watch
) -> Index:
    lines = lru_cache(maxsize=1)(object_lines)
    packer = BoxPacker(root, watch, lambda file, place: lines(file)[place])
    files = sorted(walk(root, (".xml", *IMAGE_SUFFIXES), watch))
    xmls = [file for file in files if file.lower().endswith(".xml")]
    images = [f for f in files if not f.lower().endswith(".xml") and not _MASKS.search(f)]
    if list_file:
        watch(list_file)
        xmls, images = listed(list_file, xmls, images, packer.notes)
    elif split:
        xmls = [file for file in xmls if split_in(_folder(file)) == split]
        images = [file for file in images if split_in(_folder(file)) in (split, None)]

    annotations = {}
    for xml in xmls:
        watch(file := os.path.join(root, xml))
        if (annotation := read_annotation(file)) is not None:
            annotations[xml] = annotation
    image_of = match({xml: each.filename for xml, each in annotations.items()}, images)
    names = (name for xml in image_of for name, _, _ in annotations[xml].objects)
    labels = {name: label for label, name in enumerate(class_order(names, known))}
    for xml, (_, height, width, objects) in annotations.items():
        file = os.path.join(root, xml)
        if xml not in image_of:
            packer.notes.append(Note(LABELS_WITHOUT_IMAGE, file))
            continue
        number = packer.add_image(os.path.join(root, image_of[xml]), file, height, width)
        for place, (name, corners, difficult) in enumerate(objects):
            packer.add_box(number, labels[name], corners, line=place, ignore=difficult)

    wanted = {name for _, name in _names_in(list_file)} if list_file else None
    for image in unlabelled(images, image_of.values(), annotations):
        if bare_name(image) in wanted if wanted is not None else split in (None, split_in(image)):
            packer.add_image(str(root / image), str(root / image), 0, 0)
    return packer.pack(list(labels), list_file or (f"{root} ({split})" if split else root))


def _folder(file: str) -> str:
    return file.rpartition("/")[0]


@lru_cache(maxsize=64)
def _without_roles(folder: str) -> tuple[str, ...]:
    return tuple(part for part in folder.split("/") if part.lower() not in _ROLES)


def bare_name(file: str) -> str:
    """A file's name without folder and suffix."""
    name = clean_name(file.replace("\\", "/").rpartition("/")[2])
    return stem(name) if name.lower().endswith((".xml", ".json", *IMAGE_SUFFIXES)) else name


def _names_in(list_file: Path) -> list[tuple[int, str]]:
    return [(line, bare_name(text)) for line, text in read_lines(list_file, MAX_TABLE_BYTES)]


def listed(
    list_file: Path, xmls: list[str], images: list[str], notes: list[Note]
) -> tuple[list[str], list[str]]:
    """The XML files that the list names, and the images that no other XML file owns."""
    lines = _names_in(list_file)
    present = set(map(bare_name, xmls + images))
    notes += [Note(ABSENT_IMAGE, str(list_file), *line) for line in lines if line[1] not in present]
    others = set(map(bare_name, xmls)) - {name for _, name in lines}
    return (
        [file for file in xmls if bare_name(file) not in others],
        [file for file in images if bare_name(file) not in others],
    )


def match(annotations: dict[str, str], images: list[str]) -> dict[str, str]:
    """Each file's image: by its own name, nearest first, and only then by the name it states."""

    def beside(file: str) -> Hashable:
        return _folder(file), bare_name(file)

    def mirrored(file: str) -> Hashable:
        return _without_roles(_folder(file)), bare_name(file)

    def declared(xml: str) -> Hashable:
        return bare_name(annotations[xml])

    image_of: dict[str, str] = {}
    rules: list[tuple[Callable[[str], Hashable], Callable[[str], Hashable]]]
    rules = [(beside, beside), (mirrored, mirrored), (bare_name, bare_name), (declared, bare_name)]
    for xml_key, image_key in rules:
        if len(image_of) == len(annotations):
            break
        taken, free = set(image_of.values()), defaultdict(list)
        for image in images:
            if image not in taken:
                free[image_key(image)].append(image)
        for xml in [xml for xml in annotations if xml not in image_of]:
            found = free[xml_key(xml)]
            named = [f for f in found if f.rpartition("/")[2] == annotations[xml]]
            if len(choices := named or found) == 1:
                image_of[xml] = choices[0]
                found.remove(choices[0])
    return image_of


def unlabelled(images: list[str], matched: Iterable[str], xmls: Iterable[str]) -> list[str]:
    """The images without an XML file that lie among those with one."""
    taken = set(matched)
    if len(taken) == len(images):
        return []
    folders, owned = set(map(_folder, taken)), set(map(bare_name, xmls))
    return [
        f for f in images if f not in taken and _folder(f) in folders and bare_name(f) not in owned
    ]
