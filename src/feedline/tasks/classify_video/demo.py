"""Videos in class folders, in which a shape crosses the picture and is then gone."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from feedline.media.image import Pixels
from feedline.tasks.common.demo_shapes import SHAPES, backdrop, draw_shape, save
from feedline.tasks.common.demo_videos import save_video

PLAN = """\
task: classify_video
batch_size: 16
train:
  - {path: films, repeat: 2}                  # video files, in train/ and val/
  - {path: frames, repeat: 2, holdout: 0.2}   # a folder of frames per video, without splits
stages:
  - name: main
    epochs: 8
    size: 48
    transforms:
      - clip: {frames: 4, sampling: segments} # one frame from each quarter of the video
      - random_resized_crop: {scale: [0.6, 1]}
      - flip
  - name: finish                              # as validation will see them
    epochs: 2
    transforms: [{clip: {frames: 4, sampling: segments}}, center_crop, flip]
val_every: 2
model: test_resnet                            # timm's smallest ResNet, pooled over time
optimizer: {name: adamw, lr: 5e-3}
schedule: {name: cosine, warmup_epochs: 1}
"""

SIDE = 64


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        for split, count in (("train", 40), ("val", 8)):
            for number in range(count):
                save_video(
                    _film(rng, shape), folder / "films" / split / shape / f"{number:02d}.mp4"
                )
        for number in range(10):
            for at, pixels in enumerate(_film(rng, shape)):
                save(pixels, folder / "frames" / shape / f"{number:02d}" / f"{at:05d}.jpg")


def _film(rng: Generator, shape: str) -> list[Pixels]:
    floor = backdrop(rng, SIDE, SIDE, dark=True)
    frames = [floor.copy() for _ in range(rng.integers(12, 25))]
    shown = frames[: round(len(frames) * rng.uniform(0.6, 1))]
    radius, looks = rng.uniform(15, 20), int(rng.integers(2**32))  # one angle and one colour
    start, end = rng.uniform(radius, SIDE - radius, (2, 2))
    for pixels, (x, y) in zip(shown, np.linspace(start, end, len(shown)), strict=True):
        draw_shape(pixels, np.random.default_rng(looks), shape, (x, y), radius, dark=True)
    return frames
