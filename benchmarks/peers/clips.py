"""Eight consecutive frames from a random place in a video, at 240 × 432, by torchcodec."""

import random
from pathlib import Path
from typing import Any

import torch

from benchmarks.peers.stock import endless
from benchmarks.timing import Feed, delivered

FRAMES = 8
SIZE = (240, 432)


class Clips:
    """Each worker keeps its decoders open. torchvision resizes faster than their own transform."""

    def __init__(self, root: str) -> None:
        self.files = sorted(Path(root).iterdir())
        self.decoders: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> torch.Tensor:
        from torchcodec.decoders import VideoDecoder
        from torchvision.transforms.v2.functional import resize

        if index not in self.decoders:
            self.decoders[index] = VideoDecoder(self.files[index])
        decoder = self.decoders[index]
        start = random.randint(0, len(decoder) - FRAMES)
        frames = decoder.get_frames_in_range(start, start + FRAMES).data
        return resize(frames, list(SIZE))


def torchcodec(root: str, batch_size: int) -> Feed:
    return delivered(endless(Clips(root), batch_size), SIZE)
