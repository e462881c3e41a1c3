"""Shapes in class folders: many by day, and a few by night."""

from pathlib import Path

import numpy as np

from feedline.tasks.common.demo_shapes import SHAPES, backdrop, draw_shape, save

PLAN = """\
task: classify
batch_size: 32
train:
  - day                                       # has train/ and val/
  - {path: night, repeat: 2, holdout: 0.2}    # has no splits, so a fifth is held out
stages:
  - name: main
    epochs: 6
    size: 48
    transforms: [{random_resized_crop: {scale: [0.6, 1]}}, flip, color_jitter]
    flags: {label_smoothing: 0.1}
  - name: finish                              # larger, plainer, and more of the night
    epochs: 2
    size: 64
    transforms: [center_crop, flip]
    mix: {day: 1, night: 1}
    flags: {label_smoothing: 0.0}
model: test_resnet                            # timm's smallest ResNet
optimizer: {name: adamw, lr: 5e-3}
schedule: {name: cosine, warmup_epochs: 1}
"""


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for place, count, suffix in (
        ("day/train", 200, "jpg"),
        ("day/val", 30, "jpg"),
        ("night", 75, "png"),
    ):
        for shape in SHAPES:
            for number in range(count):
                height, width = rng.integers(96, 129, 2).tolist()
                pixels = backdrop(rng, height, width, dark=place == "night")
                centre = (width * rng.uniform(0.42, 0.58), height * rng.uniform(0.42, 0.58))
                draw_shape(pixels, rng, shape, centre, rng.uniform(26, 38), dark=place == "night")
                save(pixels, folder / place / shape / f"{number:03d}.{suffix}")
