"""The geometry convention, and the matrices that every geometric transform comes down to.

Pixel i spans [i, i + 1), so its centre is i + 0.5. Rectangles are (x0, y0, x1, y1), with y down.
Sizes are (height, width).
"""

from math import cos, radians, sin, tan
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Size = tuple[int, int]
Rect = tuple[float, float, float, float]

#: `named(Kind, values)` makes a named tuple in half the time, for those that each sample needs.
named = tuple.__new__


class Affine(NamedTuple):
    """x' = a·x + b·y + c and y' = d·x + e·y + f."""

    a: float = 1.0
    b: float = 0.0
    c: float = 0.0
    d: float = 0.0
    e: float = 1.0
    f: float = 0.0

    @staticmethod
    def scale(x: float, y: float) -> "Affine":
        return Affine(x, 0.0, 0.0, 0.0, y, 0.0)

    @staticmethod
    def shift(x: float, y: float) -> "Affine":
        return Affine(1.0, 0.0, x, 0.0, 1.0, y)

    @staticmethod
    def mirror(width: float) -> "Affine":
        return Affine(-1.0, 0.0, width, 0.0, 1.0, 0.0)

    @staticmethod
    def turn(degrees: float) -> "Affine":
        """Anticlockwise as seen, about the origin."""
        angle = radians(degrees)
        return Affine(cos(angle), sin(angle), 0.0, -sin(angle), cos(angle), 0.0)

    @staticmethod
    def shear(x_degrees: float, y_degrees: float) -> "Affine":
        return Affine(1.0, tan(radians(x_degrees)), 0.0, tan(radians(y_degrees)), 1.0, 0.0)

    @staticmethod
    def crop(window: Rect, size: Size) -> "Affine":
        """Stretch `window` over a canvas of `size`."""
        x0, y0, x1, y1 = window
        x, y = size[1] / (x1 - x0), size[0] / (y1 - y0)
        return named(Affine, (x, 0.0, -x0 * x, 0.0, y, -y0 * y))

    @staticmethod
    def upright(orientation: int, stored: Size) -> "Affine":
        """From a picture as it is stored, with this EXIF orientation, to the same one upright."""
        height, width = stored
        return Affine(
            *{
                1: (1, 0, 0, 0, 1, 0),
                2: (-1, 0, width, 0, 1, 0),
                3: (-1, 0, width, 0, -1, height),
                4: (1, 0, 0, 0, -1, height),
                5: (0, 1, 0, 1, 0, 0),
                6: (0, -1, height, 1, 0, 0),
                7: (0, -1, height, -1, 0, width),
                8: (0, 1, 0, -1, 0, width),
            }[orientation]
        )

    @property
    def is_upright(self) -> bool:
        """Whether it only scales, mirrors and shifts."""
        return self.b == 0 and self.d == 0

    @property
    def is_aligned(self) -> bool:
        """Whether it keeps rectangles' sides along the axes: upright, or turned by a quarter."""
        return (self.b == 0 and self.d == 0) or (self.a == 0 and self.e == 0)

    def apply(self, points: ArrayLike) -> NDArray[np.float32]:
        """Where it takes `points`, which are [..., 2] as (x, y)."""
        a, b, c, d, e, f = self
        return (np.asarray(points) @ np.array([[a, d], [b, e]]) + (c, f)).astype(np.float32)

    def then(self, other: "Affine") -> "Affine":
        a, b, c, d, e, f = self
        g, h, i, j, k, m = other
        return named(Affine, (
            g * a + h * d, g * b + h * e, g * c + h * f + i,
            j * a + k * d, j * b + k * e, j * c + k * f + m,
        ))  # fmt: skip

    def centred(self, source: Size, target: Size) -> "Affine":
        """This map applied about the centre of `source`, which moves to the centre of `target`."""
        to_origin = Affine.shift(-source[1] / 2, -source[0] / 2)
        return to_origin.then(self).then(Affine.shift(target[1] / 2, target[0] / 2))

    def inverse(self) -> "Affine":
        a, b, c, d, e, f = self
        det = a * e - b * d
        return Affine(
            e / det, -b / det, (b * f - e * c) / det, -d / det, a / det, (d * c - a * f) / det
        )

    def hull(self, rect: Rect) -> Rect:
        """The smallest upright rectangle around the image of `rect`."""
        a, b, c, d, e, f = self
        x0, y0, x1, y1 = rect
        if b == 0 and d == 0 and a > 0 and e > 0:
            return a * x0 + c, e * y0 + f, a * x1 + c, e * y1 + f
        x = (a * (x0 + x1) + b * (y0 + y1)) / 2 + c
        y = (d * (x0 + x1) + e * (y0 + y1)) / 2 + f
        across = (abs(a) * (x1 - x0) + abs(b) * (y1 - y0)) / 2
        down = (abs(d) * (x1 - x0) + abs(e) * (y1 - y0)) / 2
        return x - across, y - down, x + across, y + down

    def fills(self, rect: Rect, size: Size) -> bool:
        """Whether it is aligned, and takes `rect` over the whole of a canvas of `size`."""
        a, b, c, d, e, f = self
        if b or d:
            return self.is_aligned and contains(self.hull(rect), bounds(size))
        x0, y0, x1, y1 = rect  # the same, spelt out: it runs four times for each sample
        if a < 0:
            x0, x1 = x1, x0
        if e < 0:
            y0, y1 = y1, y0
        return (
            a * x0 + c < 1e-6
            and e * y0 + f < 1e-6
            and size[1] - a * x1 - c < 1e-6
            and size[0] - e * y1 - f < 1e-6
        )


IDENTITY = Affine()


def bounds(size: Size) -> Rect:
    return 0, 0, size[1], size[0]


# These run several times per sample, where `min` and `max` would cost more than the arithmetic.


def intersect(one: Rect, other: Rect) -> Rect:
    """The common part, which has x1 <= x0 or y1 <= y0 if there is none."""
    (a, b, c, d), (e, f, g, h) = one, other
    return a if a > e else e, b if b > f else f, c if c < g else g, d if d < h else h


def contains(outer: Rect, inner: Rect) -> bool:
    """To within rounding error."""
    (a, b, c, d), (e, f, g, h) = outer, inner
    return a - e < 1e-6 and b - f < 1e-6 and g - c < 1e-6 and h - d < 1e-6


def stays_inside(affine: Affine, size: Size, target: Size) -> bool:
    """Whether it is aligned, and shows on `target` nothing from beyond a canvas of `size`."""
    return affine.fills((0, 0, size[1], size[0]), target)


def covered(rect: Rect, size: Size) -> tuple[int, int, int, int]:
    """The pixels of a canvas whose centres lie in `rect`."""
    x0, y0, x1, y1 = intersect(rect, (0, 0, size[1], size[0]))
    left, top = int(x0 + 0.5), int(y0 + 0.5)
    return left, top, int(x1 + 0.5) if x1 > x0 else left, int(y1 + 0.5) if y1 > y0 else top
