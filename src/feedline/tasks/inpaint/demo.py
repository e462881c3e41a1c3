"""Videos of shapes that drift over a patterned floor: some as files, some as folders of frames."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from feedline.media.image import Pixels
from feedline.tasks.common.demo_shapes import SHAPES, backdrop, draw_shape, save
from feedline.tasks.common.demo_videos import pattern, save_video

PLAN = """\
task: inpaint
batch_size: 4
train:
  - {path: films, holdout: 4}                 # video files
  - {path: frames, repeat: 2, holdout: 2}     # a folder of frames per video, as in DAVIS
stages:
  - name: main
    epochs: 16
    size: [48, 80]
    transforms:
      - clip: {frames: 5, sampling: random}
      - random_resized_crop: {scale: [0.6, 1]}
      - flip
      - holes
  - name: finish                              # as validation will see them
    epochs: 4
    transforms: [{clip: {frames: 5}}, resize, flip, holes]
val_every: 4
model: inpainter
optimizer: {name: adamw, lr: 3e-3}
schedule: {name: cosine, warmup_epochs: 1}
"""

FRAMES, HEIGHT, WIDTH = 20, 96, 160


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for number in range(40):
        save_video(_film(rng), folder / "films" / f"{number:02d}.mp4")
    for number in range(12):
        for at, pixels in enumerate(_film(rng)):
            save(pixels, folder / "frames" / f"{number:02d}" / f"{at:05d}.jpg")


def _film(rng: Generator) -> list[Pixels]:
    dark = bool(rng.random() < 0.5)
    floor = backdrop(rng, HEIGHT, WIDTH, dark) // 2 + pattern(rng, HEIGHT, WIDTH) // 2
    frames = [floor.copy() for _ in range(FRAMES)]
    for shape in SHAPES:
        start, velocity = rng.uniform(0, (WIDTH, HEIGHT)), rng.uniform(-2, 2, 2)
        looks = int(rng.integers(2**32))  # the same angle and colour in every frame
        for at, pixels in enumerate(frames):
            x, y = start + at * velocity
            draw_shape(pixels, np.random.default_rng(looks), shape, (x, y), 14, dark)
    return frames
