"""The affine and the mixup that follow a mosaic in YOLOX (Ge et al., 2021)."""

from dataclasses import dataclass
from typing import ClassVar

from numpy.random import Generator

from feedline.geometry.affine import Affine
from feedline.geometry.view import View
from feedline.transforms.mixing import blend
from feedline.transforms.mosaic import fitting_zoom
from feedline.transforms.random_affine import RandomAffine
from feedline.transforms.settings import Probability, Range, uniform

PARTNER_DRAWS = 100  #: after so many records without boxes, mixup goes without a partner


@dataclass(frozen=True)
class MosaicAffine(RandomAffine):
    """As `RandomAffine`, over the wide range of scales that suits a mosaic."""

    scale: Range = (0.1, 2.0)


@dataclass(frozen=True)
class MosaicMixup:
    """Blend evenly with one more record that has boxes, and keep the boxes of both.

    The partner is letterboxed, scaled by `scale`, flipped half the time and cropped at random.
    """

    scale: Range = (0.5, 1.5)
    p: Probability = 1.0
    partners: ClassVar[int] = 1  #: records that it draws, which are read ahead

    def __call__(self, view: View, rng: Generator) -> View:
        if view.mosaic is False or rng.random() >= self.p:
            return view
        context = view.context
        partners = (context.raw_partner() for _ in range(PARTNER_DRAWS))
        other = next((each for each in partners if len(each.targets["boxes"])), None)
        view = context.fit(view, rng)
        if other is None:
            return view
        scale = uniform(rng, *self.scale)
        zoom, spare = scale * fitting_zoom(other), max(scale - 1, 0)
        matrix = Affine.scale(zoom, zoom)
        if rng.random() < 0.5:
            matrix = matrix.then(Affine.mirror(scale * view.width))
        crop = Affine.shift(-spare * view.width * rng.random(), -spare * view.height * rng.random())
        other = other.then(matrix.then(crop), view.size)
        return blend(view, other, 0.5)
