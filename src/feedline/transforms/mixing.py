"""Mixing two classified records: mixup (Zhang et al., 2018) and CutMix (Yun et al., 2019)."""

from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import cv2
from numpy.random import Generator

from feedline.geometry.affine import Affine, Rect, Size, covered
from feedline.geometry.view import View
from feedline.media.image import Pixels
from feedline.transforms.settings import Positive, Probability


class Label(NamedTuple):
    """A record's own class, and the share of the picture that each class has come to hold."""

    label: int
    shares: tuple[tuple[int, float], ...]

    @staticmethod
    def of(label: int) -> "Label":
        return Label(label, ((label, 1.0),))

    def then(self, affine: Affine, size: Size) -> "Label":
        return self

    def mixed(self, other: "Label", weight: float) -> "Label":
        """With `weight` for `other`."""
        own = [(label, share * (1 - weight)) for label, share in self.shares]
        return Label(
            self.label, (*own, *((label, share * weight) for label, share in other.shares))
        )


class Blend(NamedTuple):
    """Another canvas of the same size, blended in with `weight`."""

    other: View
    weight: float

    def then(self, affine: Affine, size: Size) -> "Blend":
        return Blend(self.other.then(affine, size), self.weight)

    def apply(self, pixels: Pixels) -> None:
        cv2.addWeighted(pixels, 1 - self.weight, self.other.render(), self.weight, 0, dst=pixels)


class Inset(NamedTuple):
    """One rectangle of another canvas of the same size."""

    other: View
    rect: Rect

    def then(self, affine: Affine, size: Size) -> "Inset":
        return Inset(self.other.then(affine, size), affine.hull(self.rect))

    def apply(self, pixels: Pixels) -> None:
        x0, y0, x1, y1 = covered(self.rect, self.other.size)
        pixels[y0:y1, x0:x1] = self.other.render()[y0:y1, x0:x1]


@dataclass(frozen=True)
class Mixup:
    """Blend with a partner, keeping a share λ drawn from Beta(`alpha`, `alpha`)."""

    alpha: Positive = 0.2
    p: Probability = 1.0

    def __call__(self, view: View, rng: Generator) -> View:
        if rng.random() >= self.p:
            return view
        view, other = _with_partner(view, rng)
        weight = 1 - rng.beta(self.alpha, self.alpha)
        marks = view.marks.mixed(other.marks, weight)
        return view.with_effect(Blend(other, weight))._replace(marks=marks)


@dataclass(frozen=True)
class Cutmix:
    """Take a rectangle from a partner, keeping a share λ drawn from Beta(`alpha`, `alpha`).

    The rectangle is cut off at the edges, and the targets follow the area that is left.
    """

    alpha: Positive = 1.0
    p: Probability = 1.0

    def __call__(self, view: View, rng: Generator) -> View:
        if rng.random() >= self.p:
            return view
        view, other = _with_partner(view, rng)
        half = sqrt(1 - rng.beta(self.alpha, self.alpha)) / 2
        x, y = rng.random(), rng.random()
        drawn = Affine.scale(view.width, view.height).hull((x - half, y - half, x + half, y + half))
        x0, y0, x1, y1 = rect = covered(drawn, view.size)
        marks = view.marks.mixed(other.marks, (x1 - x0) * (y1 - y0) / (view.height * view.width))
        return view.with_effect(Inset(other, rect))._replace(marks=marks)


def _with_partner(view: View, rng: Generator) -> tuple[View, View]:
    context = view.context
    return context.fit(view, rng), context.fit(context.partner(rng), rng)
