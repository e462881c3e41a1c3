"""Arrows with a tip and two wings, in YOLO's layout."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from feedline.media.image import Pixels
from feedline.tasks.common.demo_shapes import (
    HEIGHT,
    WIDTH,
    backdrop,
    places,
    shape_colour,
    write_yolo,
    write_yolo_config,
    yolo_row,
)
from feedline.tasks.detect.rcnn_choices import demo_model

PLAN = f"""\
task: pose
batch_size: 4
train: [arrows]                               # YOLO, with three points in each row
stages:
  - name: main
    epochs: 3
    size: 96
    transforms: [{{affine: {{scale: [0.8, 1.2]}}}}, hsv, flip]    # a mirror swaps the wings
{demo_model("keypointrcnn")}"""

_POINTS = "kpt_shape: [3, 2]\nkpt_names: {0: [tip, left_wing, right_wing]}\n"
_ARROW = np.array([-1j, -0.6 + 0.8j, 0.3j, 0.6 + 0.8j])  # pointing up, with a notch between wings


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for split, count in (("train", 400), ("val", 24)):
        write_yolo(folder / "arrows", split, _pictures(rng, count))
    write_yolo_config(folder / "arrows", ["arrow"], _POINTS)


def _pictures(rng: Generator, count: int) -> Iterator[tuple[str, Pixels, str]]:
    for number in range(count):
        pixels, rows = backdrop(rng, HEIGHT, WIDTH, dark=False), ""
        for _, centre, radius in places(rng):
            turned = radius * np.exp(1j * rng.uniform(-1, 1)) * _ARROW
            corners = np.rint(centre + np.stack([turned.real, turned.imag], 1))
            colour = shape_colour(rng, dark=False)
            cv2.fillPoly(pixels, [corners.astype(np.int32)], colour, cv2.LINE_AA)
            start, end = corners.min(0), corners.max(0) + 1
            rows += yolo_row(
                0, np.vstack([(start + end) / 2, end - start, corners[[0, 1, 3]] + 0.5])
            )
        yield f"{number:03d}", pixels, rows
