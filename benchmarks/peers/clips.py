"""Eight consecutive frames from a random place in a video, at 240 × 432.

Each worker keeps its decoders open. torchvision resizes, faster than torchcodec's own transform.
"""

import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import torch

from benchmarks.peers.stock import endless
from benchmarks.timing import Feed, delivered

FRAMES = 8
SIZE = (240, 432)


class Clips:
    def __init__(self, root: str) -> None:
        self.files = sorted(Path(root).iterdir())
        self.decoders: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self.files)


class TorchcodecClips(Clips):
    def __getitem__(self, index: int) -> torch.Tensor:
        from torchcodec.decoders import VideoDecoder

        if index not in self.decoders:
            self.decoders[index] = VideoDecoder(self.files[index])
        decoder = self.decoders[index]
        start = random.randint(0, len(decoder) - FRAMES)
        return _resized(decoder.get_frames_in_range(start, start + FRAMES).data)


class OpencvClips(Clips):
    """It seeks by time, so it may miss the frame that was asked for."""

    def __init__(self, root: str) -> None:
        super().__init__(root)
        # Headers may count wrongly.
        self.lengths = [sum(iter(_open(file).grab, False)) for file in self.files]

    def __getitem__(self, index: int) -> torch.Tensor:
        if index not in self.decoders:
            self.decoders[index] = _open(self.files[index])
        video = self.decoders[index]
        video.set(cv2.CAP_PROP_POS_FRAMES, random.randint(0, self.lengths[index] - FRAMES))
        frames = list(islice(_frames(video), FRAMES))
        return torch.stack(frames + frames[-1:] * (FRAMES - len(frames)))


class DecodedClips(Clips):
    """Keeps every frame at its final size, so a clip is only copied into its batch."""

    def __init__(self, root: str) -> None:
        super().__init__(root)
        # Shared by the forked workers.
        self.videos = [torch.stack(list(_frames(_open(file)))) for file in self.files]

    def __getitem__(self, index: int) -> torch.Tensor:
        start = random.randint(0, len(self.videos[index]) - FRAMES)
        return self.videos[index][start : start + FRAMES]


def torchcodec(root: str, batch_size: int) -> Feed:
    return delivered(endless(TorchcodecClips(root), batch_size), SIZE)


def opencv(root: str, batch_size: int, cache: bool) -> Feed:
    cv2.setNumThreads(0)
    return delivered(endless(DecodedClips(root) if cache else OpencvClips(root), batch_size), SIZE)


def _open(file: Path) -> cv2.VideoCapture:
    return cv2.VideoCapture(str(file), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])


def _frames(video: cv2.VideoCapture) -> Iterator[torch.Tensor]:
    """From where `video` stands, resized and in RGB."""
    while (frame := video.read()[1]) is not None:
        yield _resized(torch.from_numpy(frame).permute(2, 0, 1)).flip(0)


def _resized(frames: torch.Tensor) -> torch.Tensor:
    from torchvision.transforms.v2.functional import resize

    return resize(frames, list(SIZE))
