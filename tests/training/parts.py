"""Tiny datasets, models and tasks, which plans name as "tests.training.parts:..."."""

import json
import os
import signal

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn
from torch.nn import functional

import feedline as fl
from feedline.models.file import read_model

HERE = "tests.training.parts"
COLOURS = ("red", "green", "blue")


def write_colours(root, train=7, val=3):
    """Class folders of noise, each a little brighter in its own channel."""
    rng = np.random.default_rng(0)
    for split, count in (("train", train), ("val", val)):
        for channel, name in enumerate(COLOURS):
            (root / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = rng.integers(0, 200, (12, 12, 3), np.uint8)
                pixels[..., channel] += 40
                Image.fromarray(pixels).save(root / split / name / f"{number}.png")
    return root


def write_boxes(root):
    """YOLO's layout. Every third picture is empty."""
    rng = np.random.default_rng(0)
    for split, count in (("train", 6), ("val", 5)):
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True)
        for number in range(count):
            picture = Image.fromarray(rng.integers(0, 99, (64, 64, 3), np.uint8))
            line = ""
            if number % 3 < 2:
                x, y = rng.integers(18, 46, 2).tolist()
                ImageDraw.Draw(picture).rectangle(
                    (x - 16, y - 16, x + 15, y + 15), COLOURS[number % 3]
                )
                line = f"{number % 3} {x / 64} {y / 64} 0.5 0.5\n"
            picture.save(root / "images" / split / f"{number}.png")
            (root / "labels" / split / f"{number}.txt").write_text(line)
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [red, green]\n")
    return root


def plan_keys(data, noisy=False, **changes):
    """With `write_colours`: 3 steps an epoch, 6 in the first stage and 12 in all."""
    keys = {
        "task": "classify",
        "batch_size": 7,
        "train": [{"path": str(data), "name": "colours"}],
        "stages": [
            {"name": "main", "epochs": 2, "size": 8, "transforms": ["random_resized_crop", "flip"]},
            {"name": "finish", "epochs": 2, "size": 12, "transforms": ["flip"]},
        ],
        "model": {"name": f"{HERE}:build", "args": {"dropout": 0.3 * noisy, "norm": noisy}},
        "optimizer": {"name": "sgd", "lr": 0.1},
        "schedule": {"name": "cosine", "warmup_epochs": 1},
    }
    return keys | changes


def detect_keys(data, **changes):
    keys = {"task": "detect", "batch_size": 4, "train": [str(data)], "model": "yolox-nano"}
    return keys | {"stages": [{"epochs": 1, "size": 64, "transforms": ["letterbox"]}]} | changes


def train(keys, out=None, callback=None, device="cpu"):
    return fl.train(fl.Plan(**keys), out, workers=0, cache=0, device=device, callback=callback)


def build(num_classes, width=4, dropout=0.0, norm=False):
    return nn.Sequential(
        nn.Conv2d(3, width, 3, bias=not norm),
        nn.BatchNorm2d(width) if norm else nn.Identity(),
        nn.Tanh(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(dropout),
        nn.Linear(width, num_classes),
    )


def twin(num_classes, **args):
    return build(num_classes, **args)


class TwoCounts(fl.Task):
    """Cross-entropy for each sample, and a penalty for each sample of the first class."""

    def loss(self, model, batch):
        logits, first = model(self.inputs(model, batch.images)), batch.labels == 0
        return {
            "class": (functional.cross_entropy(logits, batch.labels, reduction="sum"), len(logits)),
            "size": ((logits.square().sum(1) * first).sum(), first.sum()),
        }


class Watched(TwoCounts):
    """Shows each batch to `watch(batch, training)`, which may give a factor for the loss."""

    watch = staticmethod(lambda batch, training: None)

    def loss(self, model, batch):
        factor = self.watch(batch, model.training) or 1
        return {name: (s * factor, n) for name, (s, n) in super().loss(model, batch).items()}


def signal_at(step, number=signal.SIGTERM):
    """A `watch` that signals this process in a training step, or with None in validation."""

    def watch(batch, training):
        if (batch.step if training else None) == step:
            os.kill(os.getpid(), number)

    return staticmethod(watch)


def weights(run, name="model.safetensors"):
    return read_model(run / name)[0]


def assert_identical(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def lines(run, kind=None):
    """Those of `metrics.jsonl`, without the timings."""
    found = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [
        {
            key: value
            for key, value in line.items()
            if key not in ("samples_per_second", "data_wait")
        }
        for line in found
        if kind in (None, line["kind"])
    ]


def checkpoint_steps(run):
    return sorted(int(file.stem[5:]) for file in run.glob("checkpoints/step-*.pt"))


def is_red(images):
    return (images[:, 0] - images[:, 1:].mean(1)).mean((1, 2)) > 0.2


class Tuned(nn.Module):
    """A backbone of numbered blocks, and a head.

    With `gaps`, `spare` is never used, and `rare` only where a batch has a red picture.
    """

    def __init__(self, num_classes, norm=False, gaps=False):
        super().__init__()
        self.backbone = nn.Sequential(*build(6, norm=norm), nn.Tanh())
        self.head = nn.Linear(6, num_classes)
        self.spare, self.rare = (nn.Linear(6, num_classes) if gaps else None for _ in range(2))

    def forward(self, images):
        features, red = self.backbone(images), is_red(images)
        if self.rare and red.any():
            return self.head(features) + self.rare(features) * red[:, None]
        return self.head(features)


def thawing_keys(data, **args):
    """3 steps each with a frozen backbone, with nothing frozen, and with a frozen head."""
    stages = [
        {"epochs": 1, "size": 12, "transforms": ["flip"], "freeze": "backbone"},
        {"epochs": 1, "freeze": [], "lr": 0.05},
        {"epochs": 1, "freeze": "head"},
    ]
    optimizer = {"name": "sgd", "lr": 0.1, "weight_decay": 0.1, "lr_scale": {"backbone": 0.5}}
    model = {"name": f"{HERE}:Tuned", "args": args}
    return plan_keys(data, task=f"{HERE}:Watched", stages=stages, optimizer=optimizer, model=model)
