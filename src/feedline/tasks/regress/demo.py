"""Pictures of shapes, and a table of how many each has and how many pixels they cover."""

from pathlib import Path

import cv2
import numpy as np

from feedline.tasks.common.demo_shapes import Shapes
from feedline.tasks.common.demo_table import write_table

PLAN = """\
task: regress
batch_size: 32
train:
  - {path: labels.csv, name: shapes, columns: {file: file, label: [count, area]}, holdout: 0.2}
stages:
  - name: main
    epochs: 8
    size: 64
    transforms: [resize, flip, rot90]         # a crop would change both numbers
model: test_resnet                            # timm's smallest ResNet
optimizer: {name: adamw, lr: 5e-3}
schedule: {name: cosine, warmup_epochs: 1}
"""


def write(folder: Path) -> None:
    write_table(folder, _measures)


def _measures(shapes: Shapes) -> dict[str, float]:
    areas = (cv2.contourArea(corners.astype(np.float32)) for _, corners in shapes)
    return {"count": len(shapes), "area": round(sum(areas))}
