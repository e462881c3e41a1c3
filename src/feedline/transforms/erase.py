"""Random erasing (Zhong et al., 2017)."""

from dataclasses import dataclass
from math import sqrt
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.random import Generator
from pydantic import BeforeValidator

from feedline.geometry.affine import Affine, Rect, Size, covered
from feedline.geometry.tile import GREY, IMAGES
from feedline.geometry.view import View
from feedline.media.image import Pixels
from feedline.transforms.settings import PortionRange, Probability, Range, uniform


class Patch(NamedTuple):
    """A rectangle of one `level`, or else of the noise that `seed` gives."""

    rect: Rect
    level: int | None
    seed: int

    def then(self, affine: Affine, size: Size) -> "Patch":
        return self._replace(rect=affine.hull(self.rect))

    def apply(self, pixels: Pixels, layer: str) -> None:
        if layer != IMAGES:  # what is hidden keeps its labels
            return
        x0, y0, x1, y1 = covered(self.rect, pixels.shape[:2])
        area = pixels[y0:y1, x0:x1]
        if self.level is None:
            area[...] = np.random.default_rng(self.seed).integers(0, 256, area.shape, np.uint8)
        else:
            area[...] = self.level


def _level_or_noise(value: Any) -> Any:
    if value != "noise" and value not in range(256):
        raise ValueError(f"it must be a grey level from 0 to 255, or noise, not {value}")
    return value


@dataclass(frozen=True)
class RandomErase:
    """Cover a share `scale` of the area, of shape `ratio`, with a grey `value` or with noise."""

    p: Probability = 0.5
    scale: PortionRange = (0.02, 0.33)
    ratio: Range = (0.3, 3.3)
    value: Annotated[int | Literal["noise"], BeforeValidator(_level_or_noise)] = GREY

    def __call__(self, view: View, rng: Generator) -> View:
        if rng.random() >= self.p:
            return view
        low, high = self.ratio
        area = view.height * view.width * uniform(rng, *self.scale)
        ratio = low * (high / low) ** rng.random()
        width = min(max(sqrt(area * ratio), area / view.height), view.width)
        height = area / width
        x, y = rng.random() * (view.width - width), rng.random() * (view.height - height)
        level = None if self.value == "noise" else self.value
        return view.with_effect(
            Patch((x, y, x + width, y + height), level, int(rng.integers(2**63)))
        )
