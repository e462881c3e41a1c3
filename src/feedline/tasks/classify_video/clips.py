"""Choosing the frames by which a video is classified."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from feedline.transforms.settings import Count


class Chosen(NamedTuple):
    frames: list[int]


@dataclass(frozen=True)
class VideoClip:
    """Take `frames` frames: every `stride`-th, one from each equal segment, or any in order.

    Validation takes `val_clips` evenly spaced clips of each video. A video that is too short for a
    clip is spread over it, with frames repeated if need be, and never runs backwards.
    """

    frames: Count = 8
    sampling: Literal["consecutive", "segments", "random"] = "consecutive"
    stride: Count = 1
    val_clips: Count = 3

    def __post_init__(self) -> None:
        if self.sampling != "consecutive" and self.stride != 1:
            raise ValueError("`stride` goes with `sampling: consecutive`")

    def __call__(self, video: Sized, piece: int | None, rng: Generator) -> Chosen:
        """`piece` is the number of validation's clip."""
        length, span = len(video), (self.frames - 1) * self.stride + 1
        if self.sampling == "consecutive" and length >= span:
            start = self._start(length - span, piece, rng)
            return Chosen(list(range(start, start + span, self.stride)))
        if self.sampling == "random" and piece is None and length >= self.frames:
            return Chosen(sorted(rng.choice(length, self.frames, replace=False).tolist()))
        within = rng.random(self.frames) if piece is None else (piece + 0.5) / self.val_clips
        if length <= self.frames:  # so that every frame is shown
            within = 0.5
        times = (np.arange(self.frames) + within) * length / self.frames
        return Chosen(times.astype(int).clip(max=length - 1).tolist())

    def _start(self, last: int, piece: int | None, rng: Generator) -> int:
        """Validation's first clip begins the video, and its last ends it. One alone is central."""
        if piece is None:
            return int(rng.integers(last + 1))
        return last // 2 if self.val_clips == 1 else last * piece // (self.val_clips - 1)
