"""A kind of label that feedline lacks: one point in each picture. locate_point.yaml trains it.

The model learns to find the centre of a ring among discs. docs/extending.md explains the parts.
"""

import contextlib
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

import feedline as fl


@dataclass
class Point(fl.Target):
    point: np.ndarray  # float32 (x, y) in pixels; NaN once it has left the picture

    def then(self, matrix, size):
        x, y = moved = matrix.apply(self.point)
        is_visible = 0 <= x <= size[1] and 0 <= y <= size[0]
        return Point(moved if is_visible else np.full(2, np.nan, np.float32))


@dataclass(kw_only=True, eq=False)
class PointBatch(fl.Batch):
    point: torch.Tensor  # [B, 2]; None in `predict`
    originals: list  # in validation and `predict`: the way back to each image's own pixels


class PointRecipe(fl.ImageRecipe):
    targets = (Point,)
    batch = PointBatch
    keeps_originals = True

    def draw_sample(self, picture, batch, at, classes):
        point = batch.point[at].numpy()
        if np.isnan(point).any():
            return "out of sight"
        draw_cross(picture, *point * picture.width / batch.images.shape[-1])
        return "x {:.0f}, y {:.0f}".format(*point)

    def draw_prediction(self, picture, prediction, classes):
        draw_cross(picture, *prediction["point"])


class Locate(fl.Task):
    data = PointRecipe()
    monitor = "error"

    def loss(self, model, batch):
        guesses = model(self.inputs(model, batch.images))
        visible = batch.point.isfinite().all(1)
        distances = (guesses[visible] - batch.point[visible]).norm(dim=1)
        return {"distance": (distances.sum(), visible.sum())}

    def metrics(self, model, batch):
        guesses = np.array([each["point"] for each in self.predict(model, batch)])
        errors = np.linalg.norm(guesses - [each.truth["point"] for each in batch.originals], axis=1)
        return {"error": (errors.sum(), len(errors))}  # in the images' own pixels

    def predict(self, model, batch):
        guesses = model(self.inputs(model, batch.images)).numpy(force=True)
        pairs = zip(batch.originals, guesses, strict=True)
        return [{"point": original.points(guess).tolist()} for original, guess in pairs]


class Locator(nn.Sequential):
    """Scores each cell of 4 × 4 pixels, and gives the mean place under those scores."""

    def __init__(self, num_classes, width=16):  # a point has no classes, so num_classes is 0
        super().__init__()
        for inputs, kernel, stride in ((3, 4, 2), (width, 4, 2), (width, 3, 1), (width, 3, 1)):
            conv = nn.Conv2d(inputs, width, kernel, stride, padding=1, bias=False)
            self.extend([conv, nn.BatchNorm2d(width), nn.ReLU()])
        self.append(nn.Conv2d(width, 1, 1))

    def forward(self, images):
        scores = super().forward(images)[:, 0].float()
        chances = scores.flatten(1).softmax(1).view_as(scores)
        y, x = (4 * torch.arange(side, device=scores.device) + 2 for side in scores.shape[1:])
        return torch.stack([(chances.sum(1) * x).sum(1), (chances.sum(2) * y).sum(1)], 1)


class Rings:
    """An item names its JPEG and does not open it, so feedline decodes and caches it."""

    def __init__(self, folder, count, seed):
        self.folder = Path(folder, f"{count}-{seed}")
        if not self.folder.exists():
            draw_rings(self.folder, count, np.random.default_rng(seed))
        self.points = json.loads((self.folder / "points.json").read_text())

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        return {"image": self.folder / f"{index}.jpg", "point": self.points[index]}


def draw_rings(folder, count, rng):
    """Several ranks may draw at once. Each does so aside, and the first to finish is kept."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as aside:
        (drawn := Path(aside, "rings")).mkdir()
        points = []
        for index in range(count):
            size = rng.integers((480, 360), (640, 480))
            picture = Image.new("RGB", tuple(size), tuple(rng.integers(0, 90, 3)))
            for line in (99, 99, 99, 99, 14):  # a line that wide fills its circle
                centre, colour = rng.integers(50, size - 50), tuple(rng.integers(120, 256, 3))
                ImageDraw.Draw(picture).circle(
                    tuple(centre), rng.integers(32, 48), None, colour, line
                )
            picture.save(drawn / f"{index}.jpg")
            points.append((centre + 0.5).tolist())  # a pixel's centre
        (drawn / "points.json").write_text(json.dumps(points))
        with contextlib.suppress(OSError):  # another rank was first
            drawn.rename(folder)


def draw_cross(picture, x, y):
    arm, draw = picture.width / 40, ImageDraw.Draw(picture)
    draw.line((x - arm, y, x + arm, y), "red", 3)
    draw.line((x, y - arm, x, y + arm), "red", 3)
