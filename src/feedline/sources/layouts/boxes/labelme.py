"""LabelMe: a JSON file of shapes per image, with splits as folders or as lists."""

import base64
import json
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.media.image import loaded, parse_header, require_sane_size
from feedline.media.outline import Outline, box_ring, ring, runs_of
from feedline.sources.files.finder import spread
from feedline.sources.files.listing import Roots, files_like, scanned
from feedline.sources.files.split_files import split_lists
from feedline.sources.files.text import both_ends, read_text, sample
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.indexing.packed import PackedLayout, address_of, class_name, class_order
from feedline.sources.layouts.boxes import per_image
from feedline.sources.layouts.boxes.labelme_keypoints import Point, keypoints_of, skeleton_of
from feedline.sources.layouts.boxes.layout import BoxLayout
from feedline.sources.layouts.boxes.packer import LABELS_WITHOUT_IMAGE, BoxPacker
from feedline.sources.source import Note
from feedline.storage.concurrency import concurrently
from feedline.storage.index import Index

IGNORED = "__ignore__"  #: LabelMe's name for a region that has no class
MAX_BYTES = 256 << 20  # a file may hold its image
_SHAPES = re.compile(r'"shapes"\s*:\s*\[\s*(\]|\{)|"imageData"\s*:')
_IMAGE = re.compile(r'"image(Path|Data|Height)"\s*:')
_THIN = ("point", "points", "line", "linestrip")
_TURN = np.linspace(0, 2 * np.pi, 128, endpoint=False)
_CIRCLE = np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1)


class LabelMeFiles(PackedLayout):
    format = "labelme"
    looks_like = "images with a LabelMe .json file each"
    packer: ClassVar[type[BoxPacker]] = BoxPacker
    options = ("images",)

    def __init__(self, path: Path, split: str | None, images: Roots | None = None) -> None:
        first = per_image.numbering_split(split, self.splits(path), images)
        known = type(self)(path, first).classes if first else []
        arguments = (path, images, split, split_lists(path).get(split or ""), known)
        scan = partial(_scan, self.packer, *arguments)
        self._attach(stored_index(("labelme", self.kind, *arguments), scan))

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return bool(cls.label_files(path))

    @classmethod
    def label_files(cls, path: Path) -> Sequence[Path]:
        return files_like(path, ".json", _is_labelme)

    @classmethod
    def is_evident(cls, path: Path) -> bool:
        """Folders that are named after the shapes in them are class folders."""
        files = spread(cls.label_files(path))
        if len({file.parent.name for file in files}) < 2:
            return True
        return not all(concurrently(lambda file: f'"{file.parent.name}"' in sample(file), files))

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return list(split_lists(path)) or per_image.folder_splits(path, ".json")


class LabelMe(BoxLayout, LabelMeFiles):
    pass


def _is_labelme(file: Path) -> bool:
    ends = both_ends(file)
    return bool(_SHAPES.search(ends) and (_IMAGE.search(ends) or '"shape_type"' in ends))


class _Annotation(NamedTuple):
    filename: str
    height: float
    width: float
    shapes: list[Any]


class _Object(NamedTuple):
    name: str
    box: Any
    outline: Outline
    difficult: bool
    group: str | None


def _read(file: str) -> _Annotation | None:
    """None for a JSON file of another kind."""
    text = read_text(file, MAX_BYTES)
    try:
        content = json.loads(text)
        if not isinstance(content, dict) or "shapes" not in content:
            return None
        name = str(content.get("imagePath")).replace("\\", "/").rpartition("/")[2]
        height, width = (float(content.get(key) or 0) for key in ("imageHeight", "imageWidth"))
        return _Annotation(name, height, width, list(content["shapes"]))
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise FeedlineError(f"{file} cannot be read as LabelMe's JSON ({error}).") from None


def _scan(
    make: type[BoxPacker],
    root: Path,
    images: Roots | None,
    split: str | None,
    list_file: Path | None,
    known: Sequence[str],
    watch: Watch,
) -> Index:
    def read(text: str) -> _Annotation | None:
        watch(file := os.path.join(root, text))
        return _read(file)

    packer = make(top := images or root, watch)
    files = per_image.files_of_split(root, images, ".json", split, list_file, packer.notes, watch)
    found = zip(files.labels, scanned("Reading labels", read, files.labels), strict=True)
    annotations = {text: each for text, each in found if each is not None}
    image_of = per_image.match({t: each.filename for t, each in annotations.items()}, files.images)
    for text in annotations.keys() - image_of.keys():
        packer.notes.append(Note(LABELS_WITHOUT_IMAGE, os.path.join(root, text)))
    # LabelMe writes a file only once an image has been worked on.
    for image in per_image.unlabelled(files.own, image_of.values(), annotations):
        packer.notes.append(Note("images without a label file left out", address_of(top, image)))

    objects, points = {}, {}
    for text in sorted(image_of):
        objects[text], points[text] = _objects(os.path.join(root, text), annotations[text], packer)
    packer.skeleton = skeleton_of(point for each in points.values() for point in each)
    names = {name for each in objects.values() for name, *_ in each}
    classes = class_order(names - {IGNORED} if packer.wants_boxes else names, known)
    labels = {name: label for label, name in enumerate(classes)}
    numbers = packer.add_images(
        [
            (address_of(top, image_of[text]), os.path.join(root, text), *annotations[text][1:3])
            for text in objects
        ]
    )
    for number, (text, each) in zip(numbers, objects.items(), strict=True):
        file = os.path.join(root, text)
        keypoints = keypoints_of(each, points[text], packer.skeleton, file, packer.notes)
        for (name, box, outline, ignore, _), own in zip(each, keypoints, strict=True):
            if name not in labels:
                packer.notes.append(Note("regions to ignore left out", file))
                continue
            try:
                packer.add_box(
                    number, labels[name], box, ignore=ignore, outline=outline, keypoints=own
                )
            except ValueError as error:
                raise FeedlineError(f'{file}: a shape "{name}" cannot be used: {error}.') from None
    return packer.pack(classes, list_file or (f"{root} ({split})" if split else root))


def _objects(
    file: str, annotation: _Annotation, packer: BoxPacker
) -> tuple[list[_Object], list[Point]]:
    """Shapes with one label and `group_id` are one object. Points are kept only as keypoints."""
    keypoints = []
    groups: dict[Any, list[tuple[NDArray[np.float64], NDArray[np.bool_] | None]]] = {}
    for at, shape in enumerate(annotation.shapes):
        try:
            name = class_name(shape["label"])
            kind = str(shape.get("shape_type") or "polygon").strip().lower()
            if shape["label"] is None or not name:
                raise ValueError("its label is empty")
            points = ring(shape["points"])
            group = None if shape.get("group_id") is None else str(shape["group_id"])
            if kind == "point" and packer.wants_keypoints:
                keypoints += [Point(name, group, x, y) for x, y in points.tolist()]
                continue
            if kind in _THIN or len(points) < (3 if kind == "polygon" else 2):
                packer.notes.append(Note("points and lines left out", file, detail=name))
                continue
            points, pixels = _ring(kind, points), None
            if kind == "mask" and packer.wants_outlines:
                pixels = _pasted(shape["mask"], points[0], annotation, file)
            key = (name, at if group is None else group, shape.get("difficult") is True)
            groups.setdefault(key, []).append((points, pixels))
        except KeyError as error:
            raise FeedlineError(f'{file}: shapes[{at}] has no "{error.args[0]}".') from None
        except (ValueError, TypeError, OverflowError) as error:
            raise FeedlineError(f"{file}: shapes[{at}] cannot be used: {error}.") from None
    objects = []
    for (name, group, difficult), parts in groups.items():
        points = np.concatenate([points for points, _ in parts])
        outline = Outline([points for points, pixels in parts if pixels is None])
        if drawn := [pixels for _, pixels in parts if pixels is not None]:
            outline = outline._replace(runs=runs_of(np.logical_or.reduce(drawn)))
        box, group = (*points.min(0), *points.max(0)), group if isinstance(group, str) else None
        objects.append(_Object(name, box, outline, difficult, group))
    return objects, keypoints


def _ring(kind: str, points: NDArray[np.float64]) -> NDArray[np.float64]:
    if kind == "circle":  # its centre, and a point on it
        return points[0] + np.linalg.norm(points[1] - points[0]) * _CIRCLE
    if kind == "rectangle":  # opposite corners, in the order they were drawn
        return box_ring(*points.min(0), *points.max(0))
    if kind == "mask":  # its first and last pixel
        return box_ring(*np.floor(points.min(0)), *np.floor(points.max(0)) + 1)
    if kind in ("polygon", "oriented_rectangle", "rotation"):
        return points
    raise ValueError(f'the shape_type "{kind}" is not known; redraw it as a polygon')


def _pasted(
    text: str, corner: NDArray[Any], annotation: _Annotation, file: str
) -> NDArray[np.bool_]:
    """The pixels of the whole image that a shape's own small PNG covers."""
    height, width = round(annotation.height), round(annotation.width)
    require_sane_size(height, width, file)
    parse_header(data := base64.b64decode(text), file)
    with loaded(data, file) as patch:
        left, top = map(int, corner)
        return np.asarray(patch.convert("L").crop((-left, -top, width - left, height - top))) > 0
