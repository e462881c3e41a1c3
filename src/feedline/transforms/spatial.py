"""Transforms that crop, scale, mirror and turn the canvas."""

from dataclasses import dataclass
from math import sqrt

from numpy.random import Generator

from feedline.geometry.affine import Affine, Size, bounds
from feedline.geometry.view import View
from feedline.transforms.settings import Count, Portion, PortionRange, Probability, Range, uniform


@dataclass(frozen=True)
class Resize:
    """Stretch to the stage's size."""

    def __call__(self, view: View, rng: Generator) -> View:
        size = view.context.size
        return view.then(Affine.crop(bounds(view.size), size), size)


@dataclass(frozen=True)
class CenterCrop:
    """Keep `fraction` of each side of the largest centred window of the output's shape."""

    fraction: Portion = 1.0

    def __call__(self, view: View, rng: Generator) -> View:
        size = view.context.size
        zoom = max(size[0] / view.height, size[1] / view.width) / self.fraction
        return view.then(Affine.scale(zoom, zoom).centred(view.size, size), size)


@dataclass(frozen=True)
class RandomResizedCrop:
    """Stretch a random window to the stage's size.

    `scale` is the window's share of the area, and `ratio` its shape relative to the output's.
    """

    scale: PortionRange = (0.08, 1.0)
    ratio: Range = (3 / 4, 4 / 3)

    def __call__(self, view: View, rng: Generator) -> View:
        size = view.context.size
        height, width = self._window(view.size, size[1] / size[0], rng)
        x, y = rng.random() * (view.size[1] - width), rng.random() * (view.size[0] - height)
        return view.then(Affine.crop((x, y, x + width, y + height), size), size)

    def _window(self, canvas: Size, shape: float, rng: Generator) -> tuple[float, float]:
        height, width = canvas
        (low, high), (least, most) = self.ratio, self.scale
        for _ in range(10):
            area = height * width * uniform(rng, least, most)
            ratio = shape * low * (high / low) ** rng.random()
            if area / ratio <= height**2 and area * ratio <= width**2:
                return sqrt(area / ratio), sqrt(area * ratio)
        ratio = min(max(width / height, shape * low), shape * high)
        return min(height, width / ratio), min(width, height * ratio)


@dataclass(frozen=True)
class RandomCrop:
    """Bring the short side to `short_side`, apply `scale`, and take a window of the stage's size.

    A picture that is smaller than the window lies anywhere in it.
    """

    short_side: Count | None = None
    scale: Range = (1.0, 1.0)

    def __call__(self, view: View, rng: Generator) -> View:
        size = view.context.size
        zoom = uniform(rng, *self.scale) * (self.short_side or min(view.size)) / min(view.size)
        # By whole pixels, which leaves a picture that is not scaled sharp.
        spare = (int(side * zoom + 1e-6) - out for side, out in zip(view.size, size, strict=True))
        y, x = (int(rng.random() * (abs(each) + 1)) + min(each, 0) for each in spare)
        return view.then(Affine(zoom, 0.0, -x, 0.0, zoom, -y), size)


@dataclass(frozen=True)
class Letterbox:
    """Scale to fit the stage's size, at the top left, on grey."""

    def __call__(self, view: View, rng: Generator) -> View:
        size = view.context.size
        zoom = min(size[0] / view.height, size[1] / view.width)
        return view.then(Affine.scale(zoom, zoom), size)


@dataclass(frozen=True)
class Flip:
    """Mirror left to right with probability `p`."""

    p: Probability = 0.5

    def __call__(self, view: View, rng: Generator) -> View:
        if rng.random() >= self.p:
            return view
        return view.then(Affine.mirror(view.width))


@dataclass(frozen=True)
class VerticalFlip:
    """Mirror top to bottom with probability `p`."""

    p: Probability = 0.5

    def __call__(self, view: View, rng: Generator) -> View:
        if rng.random() >= self.p:
            return view
        return view.then(Affine(e=-1.0, f=view.height))


@dataclass(frozen=True)
class Rot90:
    """With probability `p`, turn by 1, 2 or 3 quarters. By default, all four ways are as likely."""

    p: Probability = 0.75

    def __call__(self, view: View, rng: Generator) -> View:
        if rng.random() >= self.p:
            return view
        quarters = 1 + int(3 * rng.random())
        if view.size == view.context.size and view.height != view.width:
            quarters = 2  # on its side, it would have to shrink to fit the stage again
        for _ in range(quarters):
            view = view.then(
                Affine(0.0, 1.0, 0.0, -1.0, 0.0, view.width), (view.width, view.height)
            )
        return view
