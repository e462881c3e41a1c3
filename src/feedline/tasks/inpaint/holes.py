"""Random holes for video inpainting, after STTN (Zeng et al., 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from feedline.geometry.view import View
from feedline.targets.target import Target

REACH = 0.8  #: of the outline from the centre of its box, whose sides are at 1
ZOOM, TURN = 0.1, 0.2  #: the largest changes: a fraction, and radians
#: Of the drift and of its sway, each at most, per frame and axis: 2 of 432 pixels.
SPEED = 2 / 432

_STEPS = np.linspace(0, 1, 12, endpoint=False)[:, None]
_BERNSTEIN = np.array([1, 3, 3, 1]) * _STEPS ** np.arange(4) * (1 - _STEPS) ** np.arange(3, -1, -1)
_SUBPIXEL_BITS = 4


@dataclass
class Blob(Target):
    """A hole as a function of the frame number, so any frame is drawn without those before it.

    Points are complex numbers. Pairs are (x, y), in fractions of the frame.
    """

    outline: NDArray[np.complex128]
    box: NDArray[np.float64]  #: [2]
    start: NDArray[np.float64]  #: [2], in fractions of the room that it has to move in
    velocity: NDArray[np.float64]  #: [2]
    #: [3, 4]: the strength (to ±1), radians per frame and phase of waves in x, y, zoom and angle.
    waves: NDArray[np.float64]

    def draw(self, frames: Sequence[int], masks: NDArray[np.bool]) -> None:
        """Add it to `masks`, which are [T, H, W]."""
        size = np.array(masks.shape[:0:-1])
        speed = SPEED * size.max() / size
        times = np.array(frames)[:, None]
        strength, rate, phase = self.waves
        sway = strength * np.sin(rate * times + phase)
        margin = self.box / 2 * REACH * (1 + ZOOM)
        room = 1 - 2 * margin
        travel = self.start + speed * (self.velocity * times + sway[:, :2] / rate[:2]) / room
        centres = margin + room * np.abs((travel + 1) % 2 - 1)  # it bounces off the edges
        outlines = self.outline * (1 + ZOOM * sway[:, 2:3]) * np.exp(1j * TURN * sway[:, 3:])
        points = centres[:, None] + np.stack([outlines.real, outlines.imag], -1) * self.box / 2
        fixed = np.rint((points * size - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
        for mask, polygon in zip(masks.view(np.uint8), fixed, strict=True):
            cv2.fillPoly(mask, [polygon], (1,), shift=_SUBPIXEL_BITS)


@dataclass(frozen=True)
class Holes:
    """One smooth blob on the final frames, which half the time drifts, zooms and turns.

    A video whose source has `masks` keeps those instead.
    """

    def __call__(self, view: View, rng: Generator) -> View:
        if view.targets["frames"].record.has_masks:
            return view
        moves = rng.random() < 0.5
        waves = rng.uniform([[-1.0], [0.03], [0.0]], [[1.0], [0.2], [2 * np.pi]], (3, 4))
        waves[0] *= moves
        box, start, velocity = rng.uniform([[1 / 3], [0.0], [-1.0]], 1, (3, 2))
        return view.with_targets(holes=Blob(_outline(rng), box, start, velocity * moves, waves))


def _outline(rng: Generator) -> NDArray[np.complex128]:
    """6 to 8 cubic Bézier segments around the origin, which share a tangent where they meet."""
    count = int(rng.integers(6, 9))
    turns = rng.random() + (np.arange(count) + rng.uniform(-0.25, 0.25, count)) / count
    knots = rng.uniform(0.5, 1, count) * np.exp(2j * np.pi * turns)
    order = np.arange(count)
    after = (order + 1) % count
    tangents = (knots[after] - knots[order - 1]) / 5
    controls = np.stack([knots, knots + tangents, (knots - tangents)[after], knots[after]], 1)
    points = (controls[:, None] * _BERNSTEIN).sum(-1).ravel()
    return points * (REACH / np.abs(points).max())
