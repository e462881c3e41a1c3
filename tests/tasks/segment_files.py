"""Pictures whose colours are their classes, so that a picture is its own mask's oracle."""

import numpy as np
import torch
from PIL import Image

import feedline as fl

NAMES = ["red", "green", "blue"]
COLOURS = np.eye(3, dtype=np.uint8) * 255


def blocks(seed, height=96, width=128, side=32):
    coarse = np.random.default_rng(seed).integers(0, 3, (height // side, width // side), np.uint8)
    return coarse.repeat(side, 0).repeat(side, 1)


def write_pairs(root, count=4, names=NAMES, mask_scale=1, splits=("train", "val")):
    """The masks number the classes as `names` has them. The pictures differ in size."""
    for at, (split, number) in enumerate((s, n) for s in splits for n in range(count)):
        colours = blocks(at, 96, 128 + 32 * (number % 2))
        mask = np.array([names.index(name) for name in NAMES], np.uint8)[colours]
        pair = {"images": COLOURS[colours], "masks": mask[::mask_scale, ::mask_scale]}
        for kind, pixels in pair.items():
            (root / split / kind).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / split / kind / f"{number}.png")
    (root / "classes.txt").write_text("\n".join(names))
    return root


def plan_of(train, transforms=("resize",), size=64, **keys):
    stages = [{"steps": 12, "size": size, "transforms": list(transforms)}]
    return fl.Plan(**{"task": "segment", "train": train, "stages": stages, "batch_size": 4} | keys)


class ByColour(torch.nn.Conv2d):
    """Says that a pixel's class is its brightest channel, or nearly so with `noise`."""

    mean, std = 0, 1

    def __init__(self, num_classes=3, noise=0.0):
        super().__init__(3, num_classes, 1, bias=False)
        drawn = torch.randn(3, 3, generator=torch.Generator().manual_seed(1))
        self.weight.data = (torch.eye(3) + noise * drawn)[..., None, None]
