"""Scaling, turning, shearing and shifting at random."""

from dataclasses import dataclass
from typing import Annotated

from numpy.random import Generator
from pydantic import AfterValidator

from feedline.geometry.affine import Affine
from feedline.geometry.view import View
from feedline.transforms.settings import Probability, Range, Spread, uniform


def _invertible(degrees: tuple[float, float]) -> tuple[float, float]:
    if max(map(abs, degrees)) >= 45:
        raise ValueError("must stay under 45 degrees, which would flatten the picture to a line")
    return degrees


@dataclass(frozen=True)
class RandomAffine:
    """Fit to the stage's size, then scale, turn and shear about the centre, and shift.

    `degrees` and `shear` are angles, and `translate` is a share of the stage's size. A mosaic
    is not fitted first: at scale 1, a quarter of it shows.
    """

    scale: Range = (0.8, 1.2)
    degrees: Spread = (-10, 10)
    shear: Annotated[Spread, AfterValidator(_invertible)] = (-2, 2)
    translate: Spread = (-0.1, 0.1)
    p: Probability = 1.0

    def __call__(self, view: View, rng: Generator) -> View:
        if view.mosaic is False or rng.random() >= self.p:
            return view
        return self._move(view if view.mosaic else view.context.fit(view, rng), rng)

    def _move(self, view: View, rng: Generator) -> View:
        height, width = size = view.context.size
        zoom = uniform(rng, *self.scale)
        x, y = uniform(rng, *self.translate), uniform(rng, *self.translate)
        matrix = (
            Affine.scale(zoom, zoom)
            .then(Affine.turn(uniform(rng, *self.degrees)))
            .then(Affine.shear(uniform(rng, *self.shear), uniform(rng, *self.shear)))
            .then(Affine.shift(x * width, y * height))
        )
        return view.then(matrix.centred(view.size, size), size)
