"""Eight consecutive frames from a random place in a video, at 240 × 432, by torchcodec."""

import random
from collections.abc import Iterator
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


class DecodedClips(Clips):
    """Keeps every frame at its final size, so a clip is only copied into its batch."""

    def __init__(self, root: str) -> None:
        super().__init__(root)
        # Shared by the forked workers.
        self.videos = [torch.stack(list(_frames(file))) for file in self.files]

    def __getitem__(self, index: int) -> torch.Tensor:
        start = random.randint(0, len(self.videos[index]) - FRAMES)
        return self.videos[index][start : start + FRAMES]


def _frames(file: Path) -> Iterator[torch.Tensor]:
    """By OpenCV, which reads these videos from end to end much sooner than torchcodec."""
    import cv2

    video = cv2.VideoCapture(file)
    while (frame := video.read()[1]) is not None:
        small = cv2.resize(frame, SIZE[::-1], interpolation=cv2.INTER_AREA)
        yield torch.from_numpy(small).permute(2, 0, 1).flip(0)


def torchcodec(root: str, batch_size: int, cache: bool = False) -> Feed:
    return delivered(endless(DecodedClips(root) if cache else Clips(root), batch_size), SIZE)
