"""Captioned pictures of shapes, and a small task that learns from two crops of each."""

from pathlib import Path

import numpy as np

from feedline.tasks.common.demo_shapes import save, scenes

PLAN = """\
task: "pairs:Pairs"                           # in pairs.py, beside this file
batch_size: 32
train:
  - {path: shapes, holdout: 0.2}
stages:
  - name: main
    epochs: 6
    size: 32
    transforms: [{random_resized_crop: {scale: [0.4, 1]}}, flip, color_jitter]
    crops: {views: {count: 2}}
model: test_resnet                            # timm's smallest ResNet, without its head
optimizer: {name: adamw, lr: 5e-3}
schedule: {name: cosine, warmup_epochs: 1}
"""
TASK = """\
import torch
from torch.nn import functional as F

import feedline as fl


class Pairs(fl.tasks.Unlabelled):
    def loss(self, model, batch):
        # Among the batch's second crops, each first crop has to find that of its own picture.
        crops = batch.crops["views"].flatten(0, 1)
        features = F.normalize(model(self.inputs(model, crops)).float())
        likeness = features[0::2] @ features[1::2].T / 0.1
        own = torch.arange(len(likeness), device=likeness.device)
        return {"loss": (F.cross_entropy(likeness, own, reduction="sum"), len(own))}
"""


def write(folder: Path) -> None:
    for name, pixels, shapes in scenes(np.random.default_rng(0), 400, dark=True, fewest=1):
        save(pixels, image := folder / "shapes" / f"{name}.jpg")
        caption = " and ".join(f"a {shape}" for shape, _ in shapes)
        image.with_suffix(".txt").write_text(f"{caption}\n", "utf-8")
    (folder / "pairs.py").write_text(TASK, "utf-8")
