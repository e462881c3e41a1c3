"""YOLOX's augmentation (Ge et al., 2021): a mosaic, and the affine and mixup that follow it."""

from dataclasses import dataclass

from numpy.random import Generator

from feedline.geometry.affine import Affine
from feedline.geometry.view import View, marked
from feedline.targets.instances import Boxes
from feedline.transforms.mixing import Blend
from feedline.transforms.random_affine import RandomAffine
from feedline.transforms.settings import Probability, Range, uniform

PARTNER_DRAWS = 100  #: after so many records without boxes, mixup goes without a partner


@dataclass(frozen=True)
class Mosaic:
    """Four records, each scaled to fit the stage's size, meet on a canvas of twice that size.

    A sample that is passed over is letterboxed, and `affine` and `mixup` leave it alone.
    """

    p: Probability = 1.0

    def __call__(self, view: View, rng: Generator) -> View:
        context = view.context
        if rng.random() >= self.p:
            return marked(context.fit(view, rng), mosaic=False)
        height, width = context.size
        canvas = (2 * height, 2 * width)
        x, y = int(width * uniform(rng, 0.5, 1.5)), int(height * uniform(rng, 0.5, 1.5))
        quarters: list[View] = []
        for left, above in ((1, 1), (0, 1), (1, 0), (0, 0)):
            one = context.partner(rng) if quarters else view
            zoom = _fitting(one)
            corner = Affine.shift(x - left * zoom * one.width, y - above * zoom * one.height)
            quarters.append(one.then(Affine.scale(zoom, zoom).then(corner), canvas))
        tiles = tuple(tile for quarter in quarters for tile in quarter.tiles)
        marks = Boxes.joined([quarter.marks for quarter in quarters], mosaic=True)
        return View(canvas, tiles, (), marks, context)


@dataclass(frozen=True)
class MosaicAffine(RandomAffine):
    """As `RandomAffine`, but a mosaic is not fitted first: at scale 1, a quarter of it shows."""

    scale: Range = (0.1, 2.0)

    def __call__(self, view: View, rng: Generator) -> View:
        return view if view.marks.mosaic is False else super().__call__(view, rng)

    def _canvas(self, view: View, rng: Generator) -> View:
        return view if view.marks.mosaic else super()._canvas(view, rng)


@dataclass(frozen=True)
class MosaicMixup:
    """Blend evenly with one more record that has boxes, and keep the boxes of both.

    The partner is letterboxed, scaled by `scale`, flipped half the time and cropped at random.
    """

    scale: Range = (0.5, 1.5)
    p: Probability = 1.0

    def __call__(self, view: View, rng: Generator) -> View:
        if view.marks.mosaic is False or rng.random() >= self.p:
            return view
        context = view.context
        partners = (context.raw_partner() for _ in range(PARTNER_DRAWS))
        other = next((each for each in partners if len(each.marks.boxes)), None)
        view = context.fit(view, rng)
        if other is None:
            return view
        scale = uniform(rng, *self.scale)
        zoom, spare = scale * _fitting(other), max(scale - 1, 0)
        matrix = Affine.scale(zoom, zoom)
        if rng.random() < 0.5:
            matrix = matrix.then(Affine.mirror(scale * view.width))
        crop = Affine.shift(-spare * view.width * rng.random(), -spare * view.height * rng.random())
        other = other.then(matrix.then(crop), view.size)
        marks = Boxes.joined([view.marks, other.marks], view.marks.mosaic)
        return view.with_effect(Blend(other, 0.5))._replace(marks=marks)


def _fitting(view: View) -> float:
    """The zoom at which `view` just fits the stage's size."""
    height, width = view.context.size
    return min(height / view.height, width / view.width)
