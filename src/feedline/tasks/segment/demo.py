"""Shapes to outline: many by day with a mask each, and a few by night in LabelMe's layout."""

import json
from pathlib import Path

import cv2
import numpy as np

from feedline.tasks.common.demo_shapes import HEIGHT, SHAPES, WIDTH, save, scenes

PLAN = """\
task: segment
batch_size: 16
train:
  - day                                       # images/ and masks/, in train/ and val/
  - {path: night, repeat: 2, holdout: 0.2}    # LabelMe's outlines, of which a fifth is held out
stages:
  - name: mosaic
    epochs: 6
    size: 64
    transforms: [mosaic, {affine: {scale: [0.9, 1.3]}}, hsv, flip, rot90]
    val_every: 3
  - name: clean                               # whole pictures, as they will be seen in use
    epochs: 3
    transforms: [resize, flip, vflip]
    val_every: 1
model: {name: smp/unet, args: {encoder: test_resnet, decoder_channels: [48, 32, 24, 16, 8]}}
loss: {name: cross_entropy, dice: 1}
optimizer: {name: adamw, lr: 1e-2}
schedule: {name: cosine, warmup_epochs: 1}
"""


def write(folder: Path) -> None:
    rng, classes = np.random.default_rng(0), ["background", *SHAPES]
    for split, count in (("train", 400), ("val", 40)):
        for name, pixels, shapes in scenes(rng, count, dark=False):
            mask = np.zeros((HEIGHT, WIDTH), np.uint8)
            for shape, corners in shapes:
                cv2.fillPoly(mask, [corners.astype(np.int32)], (classes.index(shape),))
            save(pixels, folder / "day" / split / "images" / f"{name}.jpg")
            save(mask, folder / "day" / split / "masks" / f"{name}.png")
    (folder / "day" / "classes.txt").write_text("\n".join(classes) + "\n", "utf-8")
    for name, pixels, shapes in scenes(rng, 125, dark=True):
        save(pixels, folder / "night" / f"{name}.jpg")
        outlines = [
            {"label": shape, "points": (corners + 0.5).tolist(), "shape_type": "polygon"}
            for shape, corners in shapes
        ]
        about = {"imagePath": f"{name}.jpg", "imageHeight": HEIGHT, "imageWidth": WIDTH}
        (folder / "night" / f"{name}.json").write_text(json.dumps({"shapes": outlines, **about}))
