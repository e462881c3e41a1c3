"""Running a model over a large picture in overlapping windows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import ceil

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from feedline.geometry.affine import Affine, Size, bounds
from feedline.geometry.tile import GREY
from feedline.geometry.view import View
from feedline.targets.target import Target
from feedline.transforms.settings import Count, Overlap

PIXELS_AT_ONCE = 1 << 21  #: in the windows of one forward pass


@dataclass
class Window(Target):
    size: Size
    overlap: float


@dataclass(frozen=True)
class Windows:
    """What `val_window` comes to: the picture stays whole, with its short side at `short_side`."""

    overlap: Overlap = 0.25
    short_side: Count | None = None

    def __call__(self, view: View, rng: Generator) -> View:
        zoom = (self.short_side or min(view.size)) / min(view.size)
        size = round(view.height * zoom), round(view.width * zoom)
        scaled = view.then(Affine.crop(bounds(view.size), size), size)
        return scaled.with_targets(window=Window(view.context.size, self.overlap))


def in_windows(run: Callable[[Tensor], Tensor], image: Tensor, window: Window) -> Tensor:
    """[C, H, W]: the mean of the logits that `run` gives for the windows over each pixel."""
    (height, width), (down, across) = image.shape[1:], window.size
    image = functional.pad(image, (0, max(0, across - width), 0, max(0, down - height)), value=GREY)
    starts = (_starts(*pair, window.overlap) for pair in ((height, down), (width, across)))
    places = [(..., slice(y, y + down), slice(x, x + across)) for y, x in product(*starts)]
    total, count = None, image.new_zeros(image.shape[1:], dtype=torch.float32)
    at_once = max(1, PIXELS_AT_ONCE // (down * across))
    for first in range(0, len(places), at_once):
        some = places[first : first + at_once]
        logits = run(torch.stack([image[place] for place in some]))
        if total is None:
            total = logits.new_zeros((logits.shape[1], *image.shape[1:]))
        for place, each in zip(some, logits, strict=True):
            total[place] += each
            count[place] += 1
    assert total is not None
    return total.div_(count)[:, :height, :width]


def _starts(length: int, side: int, overlap: float) -> list[int]:
    """Evenly spread from one end to the other, with at least that overlap."""
    spare = max(0, length - side)
    steps = ceil(spare / max(1, side * (1 - overlap)))
    return [step * spare // max(1, steps) for step in range(steps + 1)]
