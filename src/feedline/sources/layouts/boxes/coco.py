"""COCO's JSON: one file per split that lists images, categories and annotations."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from feedline.media.image import MAX_PIXELS
from feedline.media.outline import Outline, ring, runs_in_text
from feedline.sources.files.finder import Finder
from feedline.sources.files.listing import Roots, glance, split_in
from feedline.sources.files.memory import remembered
from feedline.sources.files.split_files import dataset_root, file_of_split, split_files
from feedline.sources.files.text import both_ends, is_whole
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.indexing.packed import PackedLayout, class_name
from feedline.sources.layouts.boxes.coco_json import entries_of, id_key, image_files, load_lists
from feedline.sources.layouts.boxes.coco_keypoints import CocoPoints
from feedline.sources.layouts.boxes.layout import BoxLayout
from feedline.sources.layouts.boxes.packer import ABSENT_IMAGE, BoxPacker, Corners, turned
from feedline.sources.source import Note
from feedline.storage.index import Index

_LIST = re.compile(r'"(images|annotations|categories)"\s*:\s*\[')
_BOXES = re.compile(r'"(categories|category_id|bbox)"\s*:')
_IMAGES = re.compile(r'"(images|annotations|file_name|image_id)"\s*:')
_NONE = re.compile(r'"annotations"\s*:\s*\[\s*\]')
_POINTS = re.compile(r'"keypoints"\s*:\s*\[\s*[^\]\s]')
_OTHER_TASKS = ("captions_", "stuff_", "panoptic_", "image_info_")


class CocoFiles(PackedLayout):
    format = "coco"
    looks_like = "COCO JSON files, beside the images or in annotations/"
    packer: ClassVar[type[BoxPacker]] = BoxPacker
    options = ("images",)

    def __init__(self, path: Path, split: str | None, images: Roots | None = None) -> None:
        arguments = (file_of_split(self._files_of(path), path, split), dataset_root(path), images)
        scan = partial(_scan, self.packer, *arguments)
        self._attach(stored_index(("coco", self.kind, *arguments), scan))

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return bool(cls._files_of(path)) if path.is_dir() else _is_coco(path)

    @classmethod
    def root_among(cls, levels: Sequence[Path]) -> Path:
        return super().root_among([level for level in levels if _usual_files(level)] or levels[-1:])

    @classmethod
    def is_evident(cls, path: Path) -> bool:
        """Folders that each hold a file about the class that they are named after are classes."""
        files = [] if _usual_files(path) else cls.label_files(path)
        named = (
            re.search(rf'"name"\s*:\s*"{re.escape(f.parent.name)}"', both_ends(f)) for f in files
        )
        return not (files[1:] and all(named))

    @classmethod
    def label_files(cls, path: Path) -> Sequence[Path]:
        return [file for files in cls._files_of(path).values() for file in files]

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return [split for split in cls._files_of(path) if split]

    @classmethod
    def has_labels(cls, path: Path, split: str) -> bool:
        return any(map(_has_annotations, cls._files_of(path)[split]))

    @classmethod
    def _files_of(cls, path: Path) -> dict[str | None, list[Path]]:
        return _files(path, cls.packer.wants_keypoints)


class Coco(BoxLayout, CocoFiles):
    pass


@remembered
def _usual_files(path: Path) -> dict[str | None, list[Path]]:
    return split_files(path, (".json",), _has_boxes)


@remembered
def _files(path: Path, keypoints: bool) -> dict[str | None, list[Path]]:
    """By split: those in the usual places, or else any that are near."""
    found = dict(_usual_files(path))
    if not found:
        files = list(glance(path, (".json",)))
        counts = Counter(file.rpartition("/")[0] for file in files)
        for file in [file for file in files if counts[file.rpartition("/")[0]] <= 8][:32]:
            if _has_boxes(path / file):
                found.setdefault(split_in(file), []).append(path / file)
    suits = _has_keypoints if keypoints else _has_all_objects
    best = {split: own for split, files in found.items() if (own := list(filter(suits, files)))}
    return best or found


def _has_all_objects(file: Path) -> bool:
    """A file of keypoints has boxes too, but only of people."""
    return not file.name.startswith("person_keypoints_")


def _has_keypoints(file: Path) -> bool:
    return not _has_all_objects(file) or bool(_POINTS.search(both_ends(file)))


def _has_boxes(file: Path) -> bool:
    return not file.name.startswith(_OTHER_TASKS) and _is_coco(file)


def _is_coco(file: Path) -> bool:
    ends = both_ends(file)
    # Long outlines may fill the whole end of a file.
    has_boxes = _BOXES.search(ends) or (not is_whole(ends) and '"file_name"' in ends)
    is_other = '"caption"' in ends and '"bbox"' not in ends
    return bool(_LIST.search(ends) and _IMAGES.search(ends) and has_boxes and not is_other)


def _has_annotations(file: Path) -> bool:
    ends = both_ends(file)
    return not _NONE.search(ends) and ('"annotations"' in ends or not is_whole(ends))


def _scan(
    make: type[BoxPacker], file: Path, root: Path, roots: Roots | None, watch: Watch
) -> Index:
    watch(file)
    keys = ("images", "annotations", "categories")
    images, annotations, categories = load_lists(file, keys, "boxes", make.wants_outlines)
    packer = make(roots or root, watch)
    classes, labels = _classes(categories, annotations, file)
    if points := CocoPoints(categories, annotations, file) if make.wants_keypoints else None:
        packer.skeleton = points.skeleton
    numbers = _add_images(packer, images, file, root, roots, Finder(watch))
    with entries_of(annotations, "annotations", file) as each:
        for entry in each:
            if not entry:
                packer.notes.append(Note("empty annotations left out", str(file)))
                continue
            image_id, category_id = id_key(entry["image_id"]), id_key(entry["category_id"])
            if image_id not in numbers:
                kind = "boxes of unknown images left out"
                packer.notes.append(Note(kind, str(file), detail=f"image_id {image_id}"))
            elif category_id not in labels:
                raise ValueError(f'its category_id {category_id} is not in "categories"')
            elif (image := numbers[image_id]) is not None:
                outline = None
                if packer.wants_outlines:
                    outline = _outline(entry.get("segmentation"), packer.size_of(image))
                packer.add_box(
                    image,
                    labels[category_id],
                    (0, 0, 0, 0) if outline and not make.wants_boxes else _corners(entry),
                    ignore=bool(float(entry.get("ignore") or 0)),
                    crowd=bool(float(entry.get("iscrowd") or 0)),
                    area=float(entry.get("area") or 0),
                    outline=outline,
                    keypoints=points.of(entry) if points else None,
                )
    if annotations and "score" in annotations[0]:
        packer.notes.append(Note("files whose scores are passed over", str(file)))
    return packer.pack(classes, file)


def _outline(written: Any, size: tuple[int, int]) -> Outline | None:
    """Polygons, or a run-length code as numbers or as text."""
    if isinstance(written, dict) and written.get("counts"):
        counts = written["counts"]
        if tuple(map(float, written.get("size", size))) != size and size[0] < MAX_PIXELS:
            raise ValueError(f"its mask's size is {written['size']}, and its image's {list(size)}")
        runs = np.array(runs_in_text(counts) if isinstance(counts, str) else counts, np.int64)
        return Outline(runs=runs.ravel())
    if not written or isinstance(written, dict):
        return None
    polygons = written if isinstance(written[0], list) else [written]
    rings = [points for points in map(ring, polygons) if len(points) > 2]
    return Outline(rings) if rings else None


def _corners(entry: dict[str, Any]) -> Corners:
    box = entry.get("bbox") if "segmentation" in entry or "keypoints" in entry else entry["bbox"]
    if box is None or box == []:
        return 0, 0, 0, 0
    if not isinstance(box, list) or len(box) != 4:
        raise ValueError('"bbox" must be [x, y, width, height]')
    x, y, width, height = map(float, box)
    if (mode := entry.get("bbox_mode", 1)) not in (0, 1):  # detectron2's: xyxy, or xywh
        raise ValueError(f'its "bbox_mode" is {mode}; write "bbox" as [x, y, width, height]')
    corners = (x, y, x + width, y + height) if mode else (x, y, width, height)
    attributes = entry.get("attributes")  # as CVAT writes them
    if isinstance(attributes, dict) and attributes.get("rotation"):
        return turned(corners, float(attributes["rotation"]))
    return corners


def _classes(
    categories: list[Any], annotations: list[Any], file: Path
) -> tuple[list[str], dict[str, int]]:
    """The names in the order of their ids, and each category id's place among them."""
    with entries_of(annotations, "annotations", file) as each:
        used = {id_key(entry["category_id"]) for entry in each if entry}
    names: dict[str, str] = {}
    parents: dict[str, str] = {}
    with entries_of(categories, "categories", file) as each:
        for entry in each:
            id, name = id_key(entry["id"]), class_name(entry["name"])
            if entry["name"] is None or not name:
                raise ValueError("its name is empty")
            if names.setdefault(id, name) != name:
                raise ValueError(f'its id {id} is also that of "{names[id]}"')
            parents[id] = class_name(entry.get("supercategory"))
    headings = set(parents.values())
    ids = [i for i in names if i in used or names[i] not in headings or parents[i] == names[i]]
    if all(id.isdecimal() for id in ids):
        ids.sort(key=lambda id: (len(id), id))
    places = {name: n for n, name in enumerate(dict.fromkeys(names[id] for id in ids))}
    return list(places), {id: places[names[id]] for id in ids}


def _add_images(
    packer: BoxPacker,
    images: list[Any],
    file: Path,
    root: Path,
    roots: Roots | None,
    finder: Finder,
) -> dict[str, int | None]:
    """The packer's number for each image id; None for an image that is absent."""
    names, files = image_files(images, file, root, roots, finder)
    absent: dict[str, int | None] = {}
    ids, present = [], []
    with entries_of(images, "images", file) as each:
        for name, found, entry in zip(names, files, each, strict=True):
            id = id_key(entry["id"])
            if found:
                height, width = float(entry.get("height") or 0), float(entry.get("width") or 0)
                ids.append(id)
                present.append((found, str(file), height, width))
            else:
                absent[id] = None
                packer.notes.append(Note(ABSENT_IMAGE, str(file), detail=name))
    return absent | dict(zip(ids, packer.add_images(present), strict=True))
