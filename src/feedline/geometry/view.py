"""A sample as a description of its pixels. Transforms rewrite it; only `paint` moves any."""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.random import Generator

from feedline.geometry.affine import Affine, Size, bounds, contains
from feedline.geometry.tile import Recolour, Tile
from feedline.media.image import Pixels
from feedline.media.picture import Decoded, Picture

GREY = 114  #: where no picture is


class Marks(Protocol):
    """What is attached to the pixels: a class, boxes, cameras."""

    def then(self, affine: Affine, size: Size) -> Self:
        """The marks after the canvas has gone through `affine` onto a canvas of `size`."""


class Effect(Protocol):
    """Something done to the canvas once its tiles are painted."""

    def then(self, affine: Affine, size: Size) -> Self:
        """As for `Marks`, but `affine` is upright and shows nothing from beyond the canvas."""

    def apply(self, pixels: Pixels) -> None: ...


class Tint(NamedTuple):
    """An effect on each pixel's colour, and so one that does not care where the pixel goes."""

    recolour: Recolour

    def then(self, affine: Affine, size: Size) -> Self:
        return self

    def apply(self, pixels: Pixels) -> None:
        self.recolour(pixels)


class Context(Protocol):
    """What a transform may ask of the stage that it runs in."""

    size: Size  #: the stage's

    def fit(self, view: "View", rng: Generator) -> "View":
        """`view` at the stage's size, by the task's default fit if it is not there yet."""

    def partner(self, rng: Generator) -> "View":
        """Another record of the stage's mixture, after the transforms listed before this one."""

    def raw_partner(self) -> "View":
        """Another record of the stage's mixture, untransformed."""

    def to_record(self, view: "View") -> Any:
        """A record of the pixels rendered so far, for the user's own code."""

    def from_record(self, record: Any, before: "View") -> "View":
        """The view of a record that the user's own code made from `before`."""


class View(NamedTuple):
    """A grey canvas with `tiles` painted on it in order, and then `effects` applied in order."""

    size: Size
    tiles: tuple[Tile, ...]
    effects: tuple[Effect, ...]
    marks: Any  #: `Marks` of the task's own kind
    context: Context

    @staticmethod
    def of(picture: Picture, marks: Marks, context: Context) -> "View":
        return View(picture.header.size, (Tile.whole(picture),), (), marks, context)

    @property
    def height(self) -> int:
        return self.size[0]

    @property
    def width(self) -> int:
        return self.size[1]

    def then(self, affine: Affine, size: Size | None = None) -> "View":
        """Send the canvas through `affine` onto one of `size`, by default the same size."""
        size = size or self.size
        inside = affine.is_upright and contains(affine.hull(bounds(self.size)), bounds(size))
        view = self if inside else self._confined()
        return View(
            size,
            tuple([tile.then(affine) for tile in view.tiles]),
            tuple([effect.then(affine, size) for effect in view.effects]),
            self.marks.then(affine, size),
            self.context,
        )

    def with_effect(self, effect: Effect) -> "View":
        return self._replace(effects=(*self.effects, effect))

    def paint(self, out: Pixels) -> None:
        """Render into `out`, which has the canvas's size."""
        first = self.tiles[0]
        hull = first.matrix.hull(first.window)
        if not (first.matrix.is_upright and contains(hull, bounds(self.size))):
            out[...] = GREY
        for tile in self.tiles:
            tile.paint(out)
        for effect in self.effects:
            effect.apply(out)

    def render(self) -> Pixels:
        out = np.empty((*self.size, 3), np.uint8)
        self.paint(out)
        return out

    def _confined(self) -> "View":
        """The same canvas with nothing beyond its edges, and no effects to spill over them.

        Upright tiles are simply cut, and tints move into them. Anything else is rendered now, at
        the price of a second resample; the usual orders of transforms never come to that.
        """
        recolours = tuple(effect.recolour for effect in self.effects if isinstance(effect, Tint))
        if len(recolours) < len(self.effects) or not all(t.matrix.is_upright for t in self.tiles):
            return View.of(Decoded(self.render()), self.marks, self.context)
        tiles = tuple(tile.confined(self.size, recolours) for tile in self.tiles)
        return self._replace(tiles=tiles, effects=())


def marked(view: View, **changes: Any) -> View:
    return view._replace(marks=view.marks._replace(**changes))


class Transform(Protocol):
    """Holds settings only, takes its randomness as an argument, and touches no pixel."""

    def __call__(self, view: View, rng: Generator) -> View: ...
