"""A sample of several frames, which share one matrix and one change of colours."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.geometry.affine import IDENTITY, Affine, Size
from feedline.geometry.view import View
from feedline.media.cache import PixelCache

if TYPE_CHECKING:
    from feedline.tasks.inpaint.holes import Blob


@dataclass
class Excerpt:
    """The T chosen frames as rendered so far, which is what the user's own transform gets."""

    id: str
    frames: NDArray[np.uint8]  #: [T, H, W, 3]
    masks: NDArray[np.bool] | None = None  #: [T, H, W]
    flow_forward: NDArray[np.float32] | None = None  #: [T, H, W, 2]
    flow_backward: NDArray[np.float32] | None = None
    depth: NDArray[np.float32] | None = None  #: [T, H, W]
    intrinsics: NDArray[np.float32] | None = None  #: [T, 4]
    c2w: NDArray[np.float32] | None = None  #: [T, 4, 4]


class Reel(NamedTuple):
    """The marks of a video or a scene: which frames to show, and where they go."""

    record: Any
    cache: PixelCache | None
    piece: int | None  #: of a validation record; None in training
    size: Size  #: of the canvas that `matrix` starts from, which the whole frames span
    matrix: Affine = IDENTITY
    choice: Any = None  #: what `clip` or `views` chose
    holes: "Blob | None" = None
    edited: Excerpt | None = None  #: replaces the record's frames after a user's transform

    def then(self, affine: Affine, size: Size) -> "Reel":
        return self._replace(matrix=self.matrix.then(affine))


class ReelView(View):
    """A view without tiles: its `Reel` holds the geometry, and its effects are all tints."""

    __slots__ = ()

    def then(self, affine: Affine, size: Size | None = None) -> View:
        size = size or self.size
        return self._replace(size=size, marks=self.marks.then(affine, size))
