"""One record's place on a canvas, and the layers that are painted there."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from numpy.typing import DTypeLike, NDArray

from feedline.geometry.affine import IDENTITY, Affine, Rect, Size, bounds, intersect, named
from feedline.media.image import Pixels

IMAGES = "images"  #: the name of the layer that the others go with
GREY = 114  #: where no picture is

Recolour = Callable[[Pixels], object]  #: changes each pixel's colour, in place


class Layer(Protocol):
    """What spans a record's picture, at any resolution: its pixels, frames, mask, flow or depth."""

    @property
    def fill(self) -> float:
        """The value where no tile is."""

    def form(self, size: Size) -> tuple[tuple[int, ...], DTypeLike]:
        """The shape and type of what it paints on a canvas of `size`."""

    def paint(self, tile: "Tile", out: NDArray[Any]) -> None: ...

    def holding(self, values: NDArray[Any]) -> "Layer":
        """A layer of this kind, of `values` that were painted before."""


class Tile(NamedTuple):
    layers: Mapping[str, Layer]  #: by their name in the batch
    size: Size  #: of the upright picture
    matrix: Affine  #: from the upright picture to the canvas
    window: Rect  #: the part of the upright picture that is left after cropping
    recolours: tuple[Recolour, ...] = ()  #: for this picture alone, before it is resampled

    @staticmethod
    def whole(layers: Mapping[str, Layer], size: Size) -> "Tile":
        return named(Tile, (layers, size, IDENTITY, bounds(size), ()))

    def then(self, affine: Affine) -> "Tile":
        layers, size, matrix, window, recolours = self
        return named(Tile, (layers, size, matrix.then(affine), window, recolours))

    def confined(self, size: Size, recolours: tuple[Recolour, ...]) -> "Tile":
        """Cut to a canvas of `size`, with that canvas's `recolours`. The tile must be aligned."""
        window = intersect(self.window, self.matrix.inverse().hull(bounds(size)))
        return Tile(self.layers, self.size, self.matrix, window, self.recolours + recolours)
