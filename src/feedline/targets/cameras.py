"""The pose and the lens of each view of a scene."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.geometry.affine import IDENTITY, Affine, Size
from feedline.geometry.warping import warp_intrinsics
from feedline.targets.target import Target


@dataclass
class Cameras(Target):
    intrinsics: NDArray[Any]  #: [V, 4] as fx, fy, cx, cy, before `matrix`
    c2w: NDArray[Any]  #: [V, 4, 4]
    matrix: Affine = IDENTITY  #: which may only scale and shift

    def then(self, matrix: Affine, size: Size) -> Self:
        return type(self)(self.intrinsics, self.c2w, self.matrix.then(matrix))

    def values(self) -> dict[str, Any]:
        intrinsics = warp_intrinsics(self.intrinsics, self.matrix)
        return {"intrinsics": intrinsics.astype(np.float32), "c2w": self.c2w.astype(np.float32)}
