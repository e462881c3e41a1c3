"""A scaled random crop with its mask, and a flip, by each peer's fastest way.

The work is that of `random_crop: {short_side: 256, scale: [0.7, 1.4]}` at 128 px. The peers cut the
window before they scale it, and turn colours into classes only in the finished crop. With a cache,
they do that once for each mask.
"""

import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.data import DUBAI_CLASSES, mask_pairs
from benchmarks.peers.stock import endless
from benchmarks.timing import Feed, delivered

SIDE, SHORT_SIDE, SCALE = 128, 256, (0.7, 1.4)


class Pairs:
    def __init__(self, root: str) -> None:
        self.pairs = mask_pairs(root)
        self.by_red = np.full(256, 255, np.uint8)  # which is enough to tell these colours apart
        for label, colour in enumerate(DUBAI_CLASSES.values()):
            self.by_red[int(colour[1:3], 16)] = label
        self.in_colour = not Path(root, "classes.txt").exists()

    def __len__(self) -> int:
        return len(self.pairs)

    def window(self, height: int, width: int) -> tuple[int, int, int]:
        """Its top, left and side."""
        side = round(SIDE * min(height, width) / SHORT_SIDE / random.uniform(*SCALE))
        return random.randint(0, height - side), random.randint(0, width - side), side


class AlbumentationsPairs(Pairs):
    """With OpenCV's decoders, and its bilinear resize, which does not antialias."""

    def __init__(self, root: str) -> None:
        import albumentations
        import cv2

        super().__init__(root)
        cv2.setNumThreads(0)
        self.read = cv2.imread
        self.flags = cv2.IMREAD_COLOR_RGB, cv2.IMREAD_COLOR_RGB if self.in_colour else 0
        steps = [albumentations.Resize(SIDE, SIDE), albumentations.HorizontalFlip()]
        self.transform = albumentations.Compose(steps)

    def __getitem__(self, index: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        image, mask = self.load(index)
        top, left, side = self.window(*image.shape[:2])
        place = np.s_[top : top + side, left : left + side]
        done = self.transform(image=image[place], mask=mask[place])
        mask = self.by_red[done["mask"][..., 0]] if self.in_colour else done["mask"]
        return done["image"].transpose(2, 0, 1), mask

    def load(self, index: int) -> Iterable[NDArray[np.uint8]]:
        return map(self.read, map(str, self.pairs[index]), self.flags)


class DecodedPairs(AlbumentationsPairs):
    def __init__(self, root: str) -> None:
        super().__init__(root)
        self.decoded = [  # shared by the forked workers
            (image, self.by_red[mask[..., 0]] if self.in_colour else mask)
            for image, mask in map(super().load, range(len(self)))
        ]
        self.in_colour = False

    def load(self, index: int) -> Iterable[NDArray[np.uint8]]:
        return self.decoded[index]


class TorchvisionPairs(Pairs):
    def __getitem__(self, index: int) -> tuple[Any, Any]:
        from torchvision import tv_tensors
        from torchvision.io import decode_image
        from torchvision.transforms.v2 import functional

        photo, file = map(str, self.pairs[index])
        mask = decode_image(file, "RGB")[0] if self.in_colour else decode_image(file)[0]
        both = decode_image(photo, "RGB"), tv_tensors.Mask(mask)
        top, left, side = self.window(*mask.shape)
        image, mask = (functional.resized_crop(x, top, left, side, side, [SIDE] * 2) for x in both)
        if random.random() < 0.5:
            image, mask = functional.horizontal_flip(image), functional.horizontal_flip(mask)
        mask = mask.as_subclass(torch.Tensor).numpy()
        return image, self.by_red[mask] if self.in_colour else mask


def albumentations(root: str, batch_size: int, cache: bool = False) -> Feed:
    return _feed(DecodedPairs(root) if cache else AlbumentationsPairs(root), batch_size)


def torchvision(root: str, batch_size: int) -> Feed:
    return _feed(TorchvisionPairs(root), batch_size)


def _feed(pairs: Pairs, batch_size: int) -> Feed:
    return delivered((images for images, _ in endless(pairs, batch_size)), (SIDE, SIDE))
