"""COCO's JSON: one file per split that lists images, categories and annotations."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from feedline.errors import FeedlineError, listing
from feedline.media.image import MAX_PIXELS
from feedline.media.outline import Outline, ring, runs_in_text
from feedline.sources.files.finder import Finder, spread
from feedline.sources.files.listing import Roots, glance, split_in
from feedline.sources.files.memory import remembered
from feedline.sources.files.split_files import dataset_root, file_of_split, split_files
from feedline.sources.files.text import both_ends, is_whole, read_text
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.indexing.packed import PackedLayout, class_name
from feedline.sources.layouts.boxes.layout import BoxLayout
from feedline.sources.layouts.boxes.packer import ABSENT_IMAGE, BoxPacker, Corners, turned
from feedline.sources.source import Note
from feedline.storage.index import Index

MAX_BYTES = 4 << 30
_LIST = re.compile(r'"(images|annotations|categories)"\s*:\s*\[')
_BOXES = re.compile(r'"(categories|category_id|bbox)"\s*:')
_IMAGES = re.compile(r'"(images|annotations|file_name|image_id)"\s*:')
_NONE = re.compile(r'"annotations"\s*:\s*\[\s*\]')
_OUTLINE = re.compile(r'"segmentation"\s*:\s*\[[^"}]*\]')
_OTHER_TASKS = ("captions_", "stuff_", "panoptic_", "image_info_")


class CocoFiles(PackedLayout):
    format = "coco"
    looks_like = "COCO JSON files, beside the images or in annotations/"
    packer: ClassVar[type[BoxPacker]] = BoxPacker
    options = ("images",)

    def __init__(self, path: Path, split: str | None, images: Roots | None = None) -> None:
        arguments = (file_of_split(_files(path), path, split), dataset_root(path), images)
        scan = partial(_scan, self.packer, *arguments)
        self._attach(stored_index(("coco", self.kind, *arguments), scan))

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return bool(_files(path)) if path.is_dir() else _is_coco(path)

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
        return [file for files in _files(path).values() for file in files]

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return [split for split in _files(path) if split]

    @classmethod
    def has_labels(cls, path: Path, split: str) -> bool:
        return any(map(_has_annotations, _files(path)[split]))


class Coco(BoxLayout, CocoFiles):
    pass


@remembered
def _usual_files(path: Path) -> dict[str | None, list[Path]]:
    return split_files(path, (".json",), _has_boxes)


@remembered
def _files(path: Path) -> dict[str | None, list[Path]]:
    """By split: those in the usual places, or else any that are near."""
    found = dict(_usual_files(path))
    if not found:
        files = list(glance(path, (".json",)))
        counts = Counter(file.rpartition("/")[0] for file in files)
        for file in [file for file in files if counts[file.rpartition("/")[0]] <= 8][:32]:
            if _has_boxes(path / file):
                found.setdefault(split_in(file), []).append(path / file)
    # A file of keypoints has boxes too, but only of people.
    others = {
        split: rest
        for split, files in found.items()
        if (rest := [file for file in files if not file.name.startswith("person_keypoints_")])
    }
    return others or found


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
    images, annotations, categories = _load(file, make.wants_outlines)
    packer = make(roots or root, watch)
    classes, labels = _classes(categories, annotations, file)
    numbers = _add_images(packer, images, file, root, roots, Finder(watch))
    with _entries_of(annotations, "annotations", file) as each:
        for entry in each:
            if not entry:
                packer.notes.append(Note("empty annotations left out", str(file)))
                continue
            image_id, category_id = _key(entry["image_id"]), _key(entry["category_id"])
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
                    (0, 0, 0, 0) if outline else _corners(entry),
                    ignore=bool(float(entry.get("ignore") or 0)),
                    crowd=bool(float(entry.get("iscrowd") or 0)),
                    area=float(entry.get("area") or 0),
                    outline=outline,
                )
    if annotations and "score" in annotations[0]:
        packer.notes.append(Note("files whose scores are passed over", str(file)))
    return packer.pack(classes, file)


def _outline(written: Any, size: tuple[int, int]) -> Outline | None:
    """Polygons, or a run-length code as numbers or as text."""
    if isinstance(written, dict) and written.get("counts"):
        counts = written["counts"]
        if tuple(written.get("size", size)) != size and size[0] < MAX_PIXELS:
            raise ValueError(f"its mask's size is {written['size']}, and its image's {list(size)}")
        runs = np.array(runs_in_text(counts) if isinstance(counts, str) else counts, np.int64)
        return Outline(runs=runs.ravel())
    if not written or isinstance(written, dict):
        return None
    polygons = written if isinstance(written[0], list) else [written]
    rings = [points for points in map(ring, polygons) if len(points) > 2]
    return Outline(rings) if rings else None


def _load(file: Path, outlines: bool) -> list[list[Any]]:
    text = read_text(file, MAX_BYTES)
    try:
        content = json.loads(text) if outlines else _parse(text)
    except json.JSONDecodeError as error:
        raise FeedlineError(
            f"{file}, line {error.lineno}, column {error.colno}: this is not JSON ({error.msg})."
        ) from None
    except (ValueError, RecursionError) as error:
        raise FeedlineError(f"{file} cannot be read as JSON ({error}).") from None
    keys = ("images", "annotations", "categories")
    for key in keys:
        if not isinstance(content, dict) or not isinstance(content.get(key), list):
            raise FeedlineError(f'{file} is not a COCO file of boxes: it has no list "{key}".')
    return [content[key] for key in keys]


def _parse(text: str) -> Any:
    """Outlines are most of a file, and parsing them would take most of the time and memory."""
    try:
        return json.loads(_OUTLINE.sub('"segmentation":0', text))
    except json.JSONDecodeError:
        return json.loads(text)  # to fail at the right line and column


def _key(id: object) -> str:
    """1, 1.0 and "1" are one id."""
    return str(int(id) if isinstance(id, float) and id.is_integer() else id)


def _corners(entry: dict[str, Any]) -> Corners:
    box = entry.get("bbox") if "segmentation" in entry else entry["bbox"]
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
    with _entries_of(annotations, "annotations", file) as each:
        used = {_key(entry["category_id"]) for entry in each if entry}
    names: dict[str, str] = {}
    parents: dict[str, str] = {}
    with _entries_of(categories, "categories", file) as each:
        for entry in each:
            id, name = _key(entry["id"]), class_name(entry["name"])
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
    with _entries_of(images, "images", file) as each:
        names = [str(entry["file_name"]) for entry in each]
    if not (folders := finder.image_folders(file, root, spread(names), roots)):
        raise FeedlineError(
            f"None of the images of {file} ({listing(names, 2) or 'it lists none'}) is under "
            f"{listing(roots.values()) if roots else root}; name their folder with the source's "
            "`images`."
        )
    named: dict[str, str] = {}
    ids, present = [], []
    with _entries_of(images, "images", file) as each:
        for name, found, entry in zip(names, finder.images(names, folders), each, strict=True):
            id = _key(entry["id"])
            if named.setdefault(id, name) != name:
                raise ValueError(f"its id {id} is also that of {named[id]}")
            if found:
                height, width = float(entry.get("height") or 0), float(entry.get("width") or 0)
                ids.append(id)
                present.append((found, str(file), height, width))
            else:
                packer.notes.append(Note(ABSENT_IMAGE, str(file), detail=name))
    return dict.fromkeys(named) | dict(zip(ids, packer.add_images(present), strict=True))


@contextmanager
def _entries_of(entries: list[Any], key: str, file: Path) -> Iterator[Iterator[dict[str, Any]]]:
    """Iterate over `entries`, and blame the current one for a missing or unusable field."""
    at = 0

    def each() -> Iterator[dict[str, Any]]:
        nonlocal at
        for entry in entries:
            if not isinstance(entry, dict):
                raise ValueError("it must be an object")
            yield entry
            at += 1

    try:
        yield each()
    except FeedlineError:
        raise
    except KeyError as error:
        raise FeedlineError(f'{file}: {key}[{at}] has no "{error.args[0]}".') from None
    except (ValueError, TypeError, OverflowError) as error:
        raise FeedlineError(f"{file}: {key}[{at}] cannot be used: {error}.") from None
