"""Shapes to find and outline, in YOLO's layout."""

from pathlib import Path

import numpy as np

from feedline.tasks.common.demo_shapes import (
    SHAPES,
    Shapes,
    scenes,
    write_yolo,
    write_yolo_config,
    yolo_row,
)
from feedline.tasks.detect.rcnn_choices import demo_model

PLAN = f"""\
task: instances
batch_size: 4
train: [shapes]                               # YOLO, with an outline in each row
stages:
  - name: mosaic
    epochs: 2
    size: 96
    transforms: [mosaic, {{affine: {{scale: [0.7, 1.3]}}}}, hsv, flip]
  - name: clean                               # whole pictures, as they will be seen in use
    epochs: 1
    transforms: [letterbox, flip, vflip]
{demo_model("maskrcnn")}"""


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for split, count in (("train", 400), ("val", 24)):
        drawn = scenes(rng, count, dark=False)
        write_yolo(folder / "shapes", split, ((n, pixels, _rows(s)) for n, pixels, s in drawn))
    write_yolo_config(folder / "shapes", SHAPES)


def _rows(shapes: Shapes) -> str:
    return "".join(yolo_row(list(SHAPES).index(shape), each + 0.5) for shape, each in shapes)
