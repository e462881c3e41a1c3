"""A small sound dataset of each layout, as {path: content}, with its splits named as wanted."""

import io
import json

import numpy as np
from PIL import Image

from feedline.sources.recognition import find_layout, open_source, splits_of
from tests.sources.still_files import coco_content, voc_xml

USUAL = {"train": "train", "val": "val"}
STEMS = {"train": ("a1", "a2", "a3", "a4"), "val": ("b1", "b2")}
ROW = "0 0.5 0.5 0.2 0.4\n"
XML = voc_xml(("cat", 11, 6, 30, 35))


def coco_json(names, **fields):
    content = coco_content(names)
    for entry in content["annotations"]:
        entry |= fields
    return json.dumps(content)


def labelme_json(label="cat", **fields):
    shape = {"label": label, "points": [[10, 5], [30, 35]], "shape_type": "rectangle", **fields}
    return json.dumps({"shapes": [shape], "imagePath": "x.jpg", "imageData": None})


def mask(value):
    Image.new("L", (100, 50), value).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def transforms_json(paths):
    frames = [{"file_path": path, "transform_matrix": np.eye(4).tolist()} for path in paths]
    return json.dumps({"fl_x": 90, "w": 100, "h": 50, "frames": frames})


def classes_in(top, names=("cat", "dog"), count=2):
    return {f"{top}{name}/{n}.jpg": None for name in names for n in range(count)}


def _each(make):
    """`make(split's name, stem, number)` gives the files of one record."""

    def files(names):
        records = [(names[s], stem, n) for s in names for n, stem in enumerate(STEMS[s])]
        return {file: data for record in records for file, data in make(*record).items()}

    return files


def _class(n):
    return ("cat", "dog")[n % 2]


def _per_split(image, file, text):
    def files(names):
        found = {file.format(names[split]): text(names[split], STEMS[split]) for split in names}
        return found | _each(lambda name, stem, n: {image.format(name, stem): None})(names)

    return files


def _row(n):
    return f"{n % 2} 0.5 0.5 0.2 0.{n + 1}\n"


def _xml(n):
    return voc_xml((_class(n), 11, 6, 30 + n, 35))


def _yolo_yaml(names):
    text = "".join(f"{split}: {name}/images\n" for split, name in names.items())
    make = _each(lambda s, x, n: {f"{s}/images/{x}.jpg": None, f"{s}/labels/{x}.txt": _row(n)})
    return make(names) | {"data.yaml": f"{text}names: [cat, dog]\n"}


def _yolo_lists(names):
    lists = {f"{names[s]}.txt": "\n".join(f"data/obj/{x}.jpg" for x in STEMS[s]) for s in names}
    make = _each(lambda s, x, n: {f"obj/{x}.jpg": None, f"obj/{x}.txt": _row(n)})
    return make(names) | lists | {"obj.names": "cat\ndog\n"}


def _voc_lists(names):
    lists = {f"ImageSets/Main/{names[split]}.txt": "\n".join(STEMS[split]) for split in names}
    make = _each(lambda s, x, n: {f"JPEGImages/{x}.jpg": None, f"Annotations/{x}.xml": _xml(n)})
    return make(names) | lists


DATASETS = {
    "folders": _each(lambda s, x, n: {f"{s}/{_class(n)}/{x}.jpg": None}),
    "table": _per_split(
        "{}/{}.jpg",
        "{}.csv",
        lambda s, stems: "id,label\n" + "".join(f"{x},{_class(n)}\n" for n, x in enumerate(stems)),
    ),
    "coco": _per_split(
        "{}/{}.jpg",
        "annotations/instances_{}.json",
        lambda s, stems: coco_json([f"{x}.jpg" for x in stems]),
    ),
    "yolo with yaml": _yolo_yaml,
    "yolo in folders": _each(
        lambda s, x, n: {
            f"images/{s}/{x}.jpg": None,
            f"labels/{s}/{x}.txt": _row(n),
            "classes.txt": "cat\ndog\n",
        }
    ),
    "yolo with lists": _yolo_lists,
    "voc in folders": _each(lambda s, x, n: {f"{s}/{x}.jpg": None, f"{s}/{x}.xml": _xml(n)}),
    "voc with lists": _voc_lists,
    "labelme": _each(
        lambda s, x, n: {f"{s}/{x}.jpg": None, f"{s}/{x}.json": labelme_json(_class(n))}
    ),
    "masks": _each(
        lambda s, x, n: {f"{s}/images/{x}.jpg": None, f"{s}/masks/{x}.png": mask(n % 2 + 1)}
    ),
    "videos": _each(lambda s, x, n: {f"{s}/{x}.mp4": "never decoded"}),
    "nerf": _each(
        lambda s, x, n: {
            f"{s}/{x}/images/0.jpg": None,
            f"{s}/{x}/transforms.json": transforms_json(["images/0.jpg"]),
        }
    ),
}


def labels_of(source, record):
    if source.kind == "labels":
        return source.classes[record.label]
    if source.kind == "boxes":
        return [source.classes[n] for n in record.labels], record.boxes.round(2).tolist()
    return int(record.mask.max()) if source.kind == "masks" else None


def records(path):
    """The kind, and for each split its records' labels by the last part of their ids."""
    found = {}
    for split in splits_of(layout := find_layout(path), path) or [None]:
        source = open_source(path, split)
        found[split] = [(r.id.rpartition("/")[2], labels_of(source, r)) for r in source]
    return layout.kind, found
