"""Four records on one canvas (Bochkovskiy et al., 2020), as YOLOX has it."""

from dataclasses import dataclass
from typing import ClassVar

from numpy.random import Generator

from feedline.geometry.affine import Affine
from feedline.geometry.view import View
from feedline.targets.target import merged
from feedline.transforms.settings import Probability, uniform


@dataclass(frozen=True)
class Mosaic:
    """Four records, each scaled to fit the stage's size, meet on a canvas of twice that size.

    A sample that is passed over is letterboxed, and `affine` and `mixup` leave it alone.
    """

    p: Probability = 1.0
    partners: ClassVar[int] = 3  #: records that it draws, which are read ahead

    def __call__(self, view: View, rng: Generator) -> View:
        context = view.context
        if rng.random() >= self.p:
            return context.fit(view, rng)._replace(mosaic=False)
        height, width = context.size
        canvas = (2 * height, 2 * width)
        x, y = int(width * uniform(rng, 0.5, 1.5)), int(height * uniform(rng, 0.5, 1.5))
        quarters: list[View] = []
        for left, above in ((1, 1), (0, 1), (1, 0), (0, 0)):
            one = context.partner(rng) if quarters else view
            zoom = fitting_zoom(one)
            corner = Affine.shift(x - left * zoom * one.width, y - above * zoom * one.height)
            quarters.append(one.then(Affine.scale(zoom, zoom).then(corner), canvas))
        tiles = tuple(tile for quarter in quarters for tile in quarter.tiles)
        targets = merged([each.targets for each in quarters], lambda a, *b: a.joined(*b))
        return View(canvas, tiles, (), targets, context, mosaic=True)


def fitting_zoom(view: View) -> float:
    """The zoom at which `view` just fits the stage's size."""
    height, width = view.context.size
    return min(height / view.height, width / view.width)
