"""A sample as a description of its pixels. Transforms rewrite it; only `paint` moves any."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from feedline.geometry.affine import Affine, Size, named, stays_inside
from feedline.geometry.tile import IMAGES, Layer, Recolour, Tile

Targets = Mapping[str, Any]  #: a sample's labels by name, each a `targets.target.Target`


class Effect(Protocol):
    """Something done to the canvas once its tiles are painted."""

    def then(self, affine: Affine, size: Size) -> Self:
        """After `affine`, which is aligned and shows nothing from beyond the canvas."""

    def apply(self, out: NDArray[Any], layer: str) -> None: ...


class Tint(NamedTuple):
    """An effect on each pixel's colour, and so one that does not care where the pixel goes."""

    recolour: Recolour

    def then(self, affine: Affine, size: Size) -> Self:
        return self

    def apply(self, out: NDArray[Any], layer: str) -> None:
        if layer == IMAGES:  # frames as one tall picture, so that contrast has one mean
            self.recolour(out.reshape(-1, *out.shape[-2:]))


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
    """A canvas with `tiles` painted on it in order, and then `effects` applied in order."""

    size: Size
    tiles: tuple[Tile, ...]
    effects: tuple[Effect, ...]
    targets: Targets  #: those that are not layers of the tiles
    context: Context
    #: Whether what has left the canvas stays away. For frames, all geometry is one matrix.
    confines: bool = True
    #: Whether `mosaic` made this canvas (True), passed it over (False) or has not seen it (None).
    mosaic: bool | None = None

    @staticmethod
    def of(size: Size, layers: Mapping[str, Layer], targets: Targets, context: Context) -> "View":
        return View(size, (Tile.whole(layers, size),), (), targets, context)

    @property
    def height(self) -> int:
        return self.size[0]

    @property
    def width(self) -> int:
        return self.size[1]

    @property
    def layers(self) -> Mapping[str, Layer]:
        """The first tile's. All tiles have the same kinds."""
        return self.tiles[0].layers

    def then(self, affine: Affine, size: Size | None = None) -> "View":
        """Send the canvas through `affine` onto one of `size`, by default the same size."""
        before, tiles, effects, targets, context, confines, mosaic = self
        size = size or before
        if confines and not stays_inside(affine, before, size):
            tiles, effects = self._confined()[1:3]
        tiles = tuple([tile.then(affine) for tile in tiles])
        effects = effects and tuple([effect.then(affine, size) for effect in effects])
        targets = {name: target.then(affine, size) for name, target in targets.items()}
        return named(View, (size, tiles, effects, targets, context, confines, mosaic))

    def with_effect(self, effect: Effect) -> "View":
        return View(self.size, self.tiles, (*self.effects, effect), *self[3:])

    def with_targets(self, **targets: Any) -> "View":
        return self._replace(targets={**self.targets, **targets})

    def paint(self, out: NDArray[Any], layer: str = IMAGES) -> None:
        """Render one layer into `out`, which has that layer's `form`."""
        first = self.tiles[0]
        if not first.matrix.fills(first.window, self.size):
            out[...] = first.layers[layer].fill
        for tile in self.tiles:
            tile.layers[layer].paint(tile, out)
        for effect in self.effects:
            effect.apply(out, layer)

    def render(self, layer: str = IMAGES) -> NDArray[Any]:
        out = np.empty(*self.layers[layer].form(self.size))
        self.paint(out, layer)
        return out

    def _confined(self) -> "View":
        """The same canvas with nothing beyond its edges, and no effects to spill over them.

        Aligned tiles are simply cut, and tints move into them. Anything else is rendered now, at
        the price of a second resample; the usual orders of transforms never come to that.
        """
        recolours = tuple(effect.recolour for effect in self.effects if isinstance(effect, Tint))
        if len(recolours) < len(self.effects) or not all(t.matrix.is_aligned for t in self.tiles):
            layers = {name: each.holding(self.render(name)) for name, each in self.layers.items()}
            return self._replace(tiles=(Tile.whole(layers, self.size),), effects=())
        tiles = tuple(tile.confined(self.size, recolours) for tile in self.tiles)
        return self._replace(tiles=tiles, effects=())


class Transform(Protocol):
    """Holds settings only, takes its randomness as an argument, and touches no pixel."""

    def __call__(self, view: View, rng: Generator) -> View: ...
