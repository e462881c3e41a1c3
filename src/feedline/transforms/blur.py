"""Gaussian blur."""

from dataclasses import dataclass
from math import ceil, hypot
from typing import NamedTuple

import cv2
from numpy.random import Generator

from feedline.geometry.affine import Affine, Size
from feedline.geometry.tile import IMAGES
from feedline.geometry.view import View
from feedline.media.image import Pixels
from feedline.transforms.settings import Probability, Range, uniform


class Gaussian(NamedTuple):
    """Standard deviations in pixels of the canvas. They scale with it."""

    x: float
    y: float

    def then(self, affine: Affine, size: Size) -> "Gaussian":
        a, b, _, d, e, _ = affine
        return Gaussian(hypot(a * self.x, b * self.y), hypot(d * self.x, e * self.y))

    def apply(self, pixels: Pixels, layer: str) -> None:
        if layer != IMAGES:
            return
        height, width = pixels.shape[-3:-1]
        taps = _taps(self.x, width), _taps(self.y, height)
        for frame in pixels.reshape(-1, height, width, 3):
            cv2.GaussianBlur(frame, taps, self.x, frame, self.y, cv2.BORDER_REFLECT_101)


def _taps(sigma: float, side: int) -> int:
    """They reach at least three standard deviations, or across the picture."""
    return 2 * min(ceil(3 * sigma - 0.5), side - 1) + 1


@dataclass(frozen=True)
class Blur:
    """With probability `p`, blur with a standard deviation of `sigma` pixels."""

    sigma: Range = (0.1, 2.0)
    p: Probability = 0.5

    def __call__(self, view: View, rng: Generator) -> View:
        if rng.random() >= self.p:
            return view
        sigma = uniform(rng, *self.sigma)
        return view.with_effect(Gaussian(sigma, sigma))
