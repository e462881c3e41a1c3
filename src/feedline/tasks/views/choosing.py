"""Choosing the input and target views of a scene."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.sources.layouts.scenes.record import SceneRecord
from feedline.transforms.settings import Count, CountRange


class ChosenViews(NamedTuple):
    """Each view's frame and camera, with the inputs first."""

    frames: list[int]
    cameras: list[int]
    inputs: int
    relative: bool


@dataclass(frozen=True)
class ChooseViews:
    """From a window of `gap` frames: `inputs` frames of each of `cameras`, and `targets` views.

    With `dynamic`, the targets show one instant. With `relative`, the first pose is the identity.
    """

    inputs: Count = 2
    targets: Count = 2
    gap: CountRange = (8, 32)
    cameras: Count = 1
    dynamic: bool = False
    relative: bool = True

    @property
    def frames(self) -> int:
        """In one sample."""
        return self.cameras * self.inputs + self.targets

    def __call__(self, scene: SceneRecord, piece: int | None, rng: Generator) -> ChosenViews:
        if self.cameras > len(scene.cameras):
            raise FeedlineError(
                f"`views` asks for {self.cameras} cameras, but {scene.file} has "
                f"{len(scene.cameras)}. Lower `cameras`, or leave the source out of this stage."
            )
        window = self._window(len(scene), scene.gap or self.gap, rng)
        inputs = self._inputs(window, rng)
        rig = rng.permutation(len(scene.cameras))
        cameras = rig[: self.cameras]
        unseen = np.setdiff1d(window, inputs)
        times = unseen if len(unseen) else window
        if self.dynamic:
            target_times = np.full(self.targets, rng.choice(times))
            target_cameras = _some(rig, self.targets, rng)
        else:
            pairs = np.sort(_some(np.arange(len(times) * self.cameras), self.targets, rng))
            target_times = times[pairs // self.cameras]
            target_cameras = cameras[pairs % self.cameras]
        return ChosenViews(
            np.concatenate([np.tile(inputs, self.cameras), target_times]).tolist(),
            np.concatenate([np.repeat(cameras, self.inputs), target_cameras]).tolist(),
            self.cameras * self.inputs,
            self.relative,
        )

    def _window(self, length: int, gap: tuple[int, int], rng: Generator) -> NDArray[np.int64]:
        low, high = (min(max(end, self.inputs - 1), length - 1) for end in gap)
        span = int(rng.integers(low, high + 1))
        return rng.integers(length - span) + np.arange(span + 1)

    def _inputs(self, window: NDArray[np.int64], rng: Generator) -> NDArray[np.int64]:
        if self.inputs == 1:
            return window[:1]
        between = _some(window[1:-1] if len(window) > 2 else window, self.inputs - 2, rng)
        return np.sort(np.concatenate([window[[0, -1]], between]))


def _some(choices: NDArray[np.int64], count: int, rng: Generator) -> NDArray[np.int64]:
    """Distinct ones, for as long as they last."""
    return np.resize(rng.permutation(choices), count)
