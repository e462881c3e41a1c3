"""TrivialAugment (Müller and Hutter, 2021), with its wide ranges."""

from dataclasses import dataclass
from functools import partial

from numpy.random import Generator

from feedline.geometry.affine import IDENTITY, Affine
from feedline.geometry.view import Tint, View
from feedline.transforms import recolour
from feedline.transforms.settings import Probability, uniform

# Each takes a strength from -1 to 1.
_MOVES = (
    lambda strength: IDENTITY,
    lambda strength: Affine(b=0.99 * strength),
    lambda strength: Affine(d=0.99 * strength),
    lambda strength: Affine.shift(round(32 * strength), 0),
    lambda strength: Affine.shift(0, round(32 * strength)),
    lambda strength: Affine.turn(135 * strength),
)
_RECOLOURS = (
    lambda strength: partial(recolour.brightness, factor=1 + 0.99 * strength),
    lambda strength: partial(recolour.saturation, factor=1 + 0.99 * strength),
    lambda strength: partial(recolour.contrast, factor=1 + 0.99 * strength),
    lambda strength: partial(recolour.sharpness, factor=1 + 0.99 * strength),
    lambda strength: partial(recolour.posterize, bits=8 - round(6 * abs(strength))),
    lambda strength: partial(recolour.solarize, threshold=255 * (1 - abs(strength))),
    lambda strength: recolour.autocontrast,
    lambda strength: recolour.equalize,
)


@dataclass(frozen=True)
class TrivialAugment:
    """One of 14 operations on geometry or colour, at a random strength."""

    p: Probability = 1.0

    def __call__(self, view: View, rng: Generator) -> View:
        if rng.random() >= self.p:
            return view
        choice = int(rng.random() * (len(_MOVES) + len(_RECOLOURS)))
        strength = uniform(rng, -1, 1)
        if choice < len(_MOVES):
            return view.then(_MOVES[choice](strength).centred(view.size, view.size))
        return view.with_effect(Tint(_RECOLOURS[choice - len(_MOVES)](strength)))
