"""Labels with a value for each pixel, which are painted like the picture."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.geometry.affine import Affine, Rect, Size, bounds
from feedline.geometry.resample import sample_nearest
from feedline.geometry.tile import Tile
from feedline.targets.target import Target


class PixelTarget(Target):
    """Its one key holds [h, w] or [h, w, channels], which spans the picture at any resolution.

    It is a layer of the picture's tile, and so goes through the same windows and matrices, with
    nearest sampling. Moving it by the matrix alone would show what a crop has cut off.
    """

    dtype: ClassVar[DTypeLike] = np.float32
    fill: ClassVar[float] = 0  #: where there is no picture
    field: ClassVar[str | None] = None  #: its name in the batch, if that is not its key

    @property
    def array(self) -> NDArray[Any]:
        return getattr(self, self.names()[0])

    def joined(self, *others: Self) -> Self:
        return self  # the tiles see to it

    def pasted(self, other: Self, rect: Rect, size: Size) -> Self:
        return self

    @classmethod
    def parse(cls, *values: Any) -> Self:
        array = np.ascontiguousarray(values[0], cls.dtype)
        if array.ndim not in (2, 3) or not array.size:
            raise ValueError(f"it is {list(array.shape)}, not [H, W] or [H, W, channels]")
        return cls(*[array])

    def spans(self, size: Size) -> bool:
        """Whether it has the shape of a picture of `size`, to within the rounding of its sides."""
        height, width = self.array.shape[:2]
        return abs(height * size[1] - width * size[0]) <= max(height + width, sum(size))

    def form(self, size: Size) -> tuple[tuple[int, ...], DTypeLike]:
        return (*size, *self.array.shape[2:]), self.dtype

    def paint(self, tile: Tile, out: NDArray[Any]) -> None:
        to_picture = Affine.crop(bounds(self.array.shape[:2]), tile.size)
        window = to_picture.inverse().hull(tile.window)
        sample_nearest(self.array, to_picture.then(tile.matrix), window, out)

    def holding(self, values: NDArray[Any]) -> Self:
        return type(self)(*[values])
