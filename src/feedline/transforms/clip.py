"""Choosing the frames of a video."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Literal, NamedTuple

from numpy.random import Generator

from feedline.transforms.settings import Count


class ClipFrames(NamedTuple):
    frames: list[int]
    counted: list[bool]  #: false for a frame that validation shows a second time


@dataclass(frozen=True)
class Clip:
    """Take `frames` frames: every `stride`-th from a random start, or any distinct ones in order.

    Validation goes through the whole video instead, `frames` consecutive ones at a time.
    """

    frames: Count = 5
    sampling: Literal["consecutive", "random"] = "consecutive"
    stride: Count = 1

    def __post_init__(self) -> None:
        if self.sampling == "random" and self.stride != 1:
            raise ValueError("`stride` goes with `sampling: consecutive`")

    def __call__(self, video: Sized, piece: int | None, rng: Generator) -> ClipFrames:
        if piece is not None:
            return self._piece(len(video), piece)
        return ClipFrames(self._draw(len(video), rng), [True] * self.frames)

    def _draw(self, length: int, rng: Generator) -> list[int]:
        if self.sampling == "random" and length >= self.frames:
            return sorted(rng.choice(length, self.frames, replace=False).tolist())
        span = (self.frames - 1) * self.stride + 1
        start = int(rng.integers(max(length - span, 0) + 1))
        return _forth_and_back(range(start, start + span, self.stride), length)

    def _piece(self, length: int, piece: int) -> ClipFrames:
        """The last piece reaches back into the one before, so that all are equally long."""
        first = piece * self.frames
        start = max(min(first, length - self.frames), 0)
        times = range(start, start + self.frames)
        return ClipFrames(
            _forth_and_back(times, length), [first <= time < length for time in times]
        )


def _forth_and_back(times: range, length: int) -> list[int]:
    period = max(2 * length - 2, 1)
    return [min(time % period, -time % period) for time in times]
