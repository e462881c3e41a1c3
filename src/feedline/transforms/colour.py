"""Transforms that change colours."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from numpy.random import Generator
from pydantic import Field

from feedline.geometry.view import Tint, View
from feedline.transforms import recolour
from feedline.transforms.settings import NonNegative, Probability, Whole, uniform


@dataclass(frozen=True)
class ColorJitter:
    """Scale brightness, contrast and saturation by 1 ± their setting, in a random order.

    `hue` is the largest shift, as a fraction of a full turn.
    """

    brightness: NonNegative = 0.4
    contrast: NonNegative = 0.4
    saturation: NonNegative = 0.4
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    p: Probability = 1.0

    def __call__(self, view: View, rng: Generator) -> View:
        if rng.random() >= self.p:
            return view
        changes = [
            partial(change, factor=uniform(rng, max(0, 1 - most), 1 + most))
            for change, most in (
                (recolour.brightness, self.brightness),
                (recolour.contrast, self.contrast),
                (recolour.saturation, self.saturation),
            )
            if most
        ]
        if self.hue:
            changes.append(partial(recolour.shift_hsv, hue=180 * uniform(rng, -self.hue, self.hue)))
        for change in sorted(changes, key=lambda _: rng.random()):
            view = view.with_effect(Tint(change))
        return view


@dataclass(frozen=True)
class Hsv:
    """Add up to ± `hue` (of 180), `saturation` and `value` (of 255), each half the time."""

    hue: NonNegative = 5
    saturation: NonNegative = 30
    value: NonNegative = 30
    p: Probability = 1.0

    def __call__(self, view: View, rng: Generator) -> View:
        if rng.random() >= self.p:
            return view
        hue, saturation, value = (
            round(uniform(rng, -most, most)) if rng.random() < 0.5 else 0
            for most in (self.hue, self.saturation, self.value)
        )
        if not (hue or saturation or value):
            return view
        shift = partial(recolour.shift_hsv, hue=hue, saturation=saturation, value=value)
        return view.with_effect(Tint(shift))


@dataclass(frozen=True)
class Grayscale:
    """With probability `p`, put the luma in all three channels."""

    p: Probability = 0.2

    def __call__(self, view: View, rng: Generator) -> View:
        if rng.random() >= self.p:
            return view
        return view.with_effect(Tint(recolour.grayscale))


@dataclass(frozen=True)
class Solarize:
    """With probability `p`, invert the levels from `threshold` up."""

    threshold: Annotated[Whole, Field(ge=0, le=255)] = 128
    p: Probability = 0.2

    def __call__(self, view: View, rng: Generator) -> View:
        if rng.random() >= self.p:
            return view
        return view.with_effect(Tint(partial(recolour.solarize, threshold=self.threshold)))
