"""Small datasets of still images, written for a test."""

import contextlib
import io
import os
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from feedline.errors import FeedlineError
from feedline.sources.recognition import open_source


@cache
def jpeg(width=100, height=50, orientation=1):
    exif, stream = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.new("RGB", (width, height), "teal").save(stream, "JPEG", exif=exif)
    return stream.getvalue()


def write(root, files):
    """`files` maps paths to text or bytes; None stands for a 100 × 50 image."""
    for name, content in (files if isinstance(files, dict) else dict.fromkeys(files)).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        data = jpeg() if content is None else content
        (root / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return root


def settle(root):
    """Backdate everything, so that an index of it is kept."""
    for path in [root, *root.rglob("*")]:
        os.utime(path, (1e9, 1e9))
    return root


def boxes_of(source):
    """{id: [(class, x0, y0, x1, y1), ...]}"""
    return {
        record.id: [
            (source.classes[label], *np.round(box.astype(float), 3).tolist())
            for label, box in zip(record.labels, record.boxes, strict=True)
        ]
        for record in source
    }


def classes_of(source):
    return {record.id: source.classes[record.label] for record in source}


def notes_of(source):
    return [(note.kind, Path(note.file).name, note.line) for note in source.notes]


def check_reads_or_refuses(files, format):
    """The files give a clear error, or records that are sound."""
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(FeedlineError):
        source = open_source(write(Path(folder), files), format=format)
        assert list(source.ids) == sorted(set(source.ids))
        for record in source:
            labels = [record.label] if record.boxes is None else record.labels
            assert all(0 <= label < len(source.classes) for label in labels)
            for x0, y0, x1, y1 in () if record.boxes is None else record.boxes:
                assert 0 <= x0 <= x1 <= 100
                assert 0 <= y0 <= y1 <= 50


def voc_xml(*objects, size=(100, 50), filename="a.jpg"):
    """Each object is on a line of its own, from line 2: (name, xmin, ymin, xmax, ymax, more)."""
    lines = [
        f"<object><name>{name}</name>{''.join(more)}<bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>\n"
        for name, x0, y0, x1, y1, *more in objects
    ]
    return (
        f"<annotation><filename>{filename}</filename><size><width>{size[0]}</width>"
        f"<height>{size[1]}</height></size>\n{''.join(lines)}</annotation>\n"
    )


def coco_content(names=("a.jpg",), size=(100, 50), bbox=(10, 5, 20, 30)):
    """A cat in each image."""
    return {
        "images": [
            {"id": n, "file_name": name, "width": size[0], "height": size[1]}
            for n, name in enumerate(names)
        ],
        "annotations": [
            {"id": n, "image_id": n, "category_id": 1, "bbox": list(bbox)}
            for n in range(len(names))
        ],
        "categories": [{"id": 1, "name": "cat"}],
    }
