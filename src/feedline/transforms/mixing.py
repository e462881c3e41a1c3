"""Mixing two records: mixup (Zhang et al., 2018) and CutMix (Yun et al., 2019)."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, ClassVar, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from feedline.geometry.affine import Affine, Rect, Size, covered
from feedline.geometry.resample import kernels
from feedline.geometry.tile import IMAGES
from feedline.geometry.view import View
from feedline.targets.target import merged
from feedline.transforms.settings import Positive, Probability


class Blend(NamedTuple):
    """Another canvas of the same size, blended in with `weight`."""

    other: View
    weight: float

    def then(self, affine: Affine, size: Size) -> "Blend":
        return Blend(self.other.then(affine, size), self.weight)

    def apply(self, out: NDArray[Any], layer: str) -> None:
        other = self.other.render(layer)
        if kernels and self.weight == 0.5 and layer == IMAGES and out.ndim == 3:
            kernels.average(other, out)  # the same bytes, three times as quickly
        else:
            cv2.addWeighted(out, 1 - self.weight, other, self.weight, 0, dst=out)


class Inset(NamedTuple):
    """One rectangle of another canvas of the same size."""

    other: View
    rect: Rect

    def then(self, affine: Affine, size: Size) -> "Inset":
        return Inset(self.other.then(affine, size), affine.hull(self.rect))

    def apply(self, out: NDArray[Any], layer: str) -> None:
        x0, y0, x1, y1 = covered(self.rect, self.other.size)
        area = np.s_[..., y0:y1, x0:x1, :] if layer == IMAGES else np.s_[y0:y1, x0:x1]  # frames too
        out[area] = self.other.render(layer)[area]


@dataclass(frozen=True)
class Mixup:
    """Blend with a partner, keeping a share λ drawn from Beta(`alpha`, `alpha`)."""

    alpha: Positive = 0.2
    p: Probability = 1.0
    partners: ClassVar[int] = 1  #: records that it draws, which are read ahead

    def __call__(self, view: View, rng: Generator) -> View:
        if rng.random() >= self.p:
            return view
        view, other = _with_partner(view, rng)
        return blend(view, other, 1 - rng.beta(self.alpha, self.alpha))


@dataclass(frozen=True)
class Cutmix:
    """Take a rectangle from a partner, keeping a share λ drawn from Beta(`alpha`, `alpha`).

    The rectangle is cut off at the edges, and the targets follow the area that is left.
    """

    alpha: Positive = 1.0
    p: Probability = 1.0
    partners: ClassVar[int] = 1  #: records that it draws, which are read ahead

    def __call__(self, view: View, rng: Generator) -> View:
        if rng.random() >= self.p:
            return view
        view, other = _with_partner(view, rng)
        half = sqrt(1 - rng.beta(self.alpha, self.alpha)) / 2
        x, y = rng.random(), rng.random()
        drawn = Affine.scale(view.width, view.height).hull((x - half, y - half, x + half, y + half))
        rect = covered(drawn, view.size)
        targets = merged([view.targets, other.targets], lambda a, b: a.pasted(b, rect, view.size))
        return view.with_effect(Inset(other, rect))._replace(targets=targets)


def blend(view: View, other: View, weight: float) -> View:
    targets = merged([view.targets, other.targets], lambda a, b: a.blended(b, weight))
    return view.with_effect(Blend(other, weight))._replace(targets=targets)


def _with_partner(view: View, rng: Generator) -> tuple[View, View]:
    context = view.context
    return context.fit(view, rng), context.fit(context.partner(rng), rng)
