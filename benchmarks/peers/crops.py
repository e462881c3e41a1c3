"""A random resized crop to 224 px and a flip, antialiased, as uint8, by each peer's fastest way.

Each hands over its pixels in the memory format that its resize leaves them in.
"""

import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from benchmarks.data import photos
from benchmarks.peers.stock import endless
from benchmarks.timing import WORKERS, Feed, delivered

SIDE = 224
AREA = (0.08, 1.0)
ASPECT = (3 / 4, 4 / 3)


def random_window(width: int, height: int) -> tuple[int, int, int, int]:
    """The usual random crop, as xyxy."""
    while True:
        area = width * height * random.uniform(*AREA)
        aspect = math.exp(random.uniform(*map(math.log, ASPECT)))
        w, h = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if w <= width and h <= height:
            x, y = random.randint(0, width - w), random.randint(0, height - h)
            return x, y, x + w, y + h


class Photos:
    """Class folders as a map-style dataset of (uint8 crop, label)."""

    def __init__(self, root: str | Path, length: int | None = None) -> None:
        self.files = photos(root)
        self.classes = sorted({file.parent.name for file in self.files})
        self.length = length or len(self.files)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[Any, int]:
        file = self.files[index % len(self.files)]
        return self.crop(file), self.classes.index(file.parent.name)

    def crop(self, file: Path) -> Any:
        raise NotImplementedError


class PillowPhotos(Photos):
    def crop(self, file: Path) -> NDArray[np.uint8]:
        with Image.open(file) as image:
            width, height = image.size
            x0, y0, x1, y1 = window = random_window(width, height)
            # Decode at the smallest JPEG scale that leaves the crop at least 224 px.
            needed = math.ceil(width * SIDE / (x1 - x0)), math.ceil(height * SIDE / (y1 - y0))
            draft = image.draft("RGB", needed)
            scale = draft[1][2] / width if draft else 1
            box: Any = tuple(edge * scale for edge in window)
            crop = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box)
        if random.random() < 0.5:
            crop = crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return np.array(crop)


class TorchvisionPhotos(Photos):
    def __init__(self, root: str | Path) -> None:
        from torchvision.io import decode_jpeg, read_file
        from torchvision.transforms import v2

        super().__init__(root)
        self.read, self.decode = read_file, decode_jpeg
        self.transform = v2.Compose([v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()])

    def crop(self, file: Path) -> torch.Tensor:
        return self.transform(self.decode(self.read(str(file)), mode="RGB"))


def feed_of(batches: Any) -> Feed:
    """Deliver batches of (uint8 [B, 224, 224, 3], labels)."""
    return delivered((images.permute(0, 3, 1, 2) for images, _ in batches), (SIDE, SIDE))


def pillow(root: str, batch_size: int) -> Feed:
    return feed_of(endless(PillowPhotos(root), batch_size))


def torchvision(root: str, batch_size: int) -> Feed:
    batches = endless(TorchvisionPhotos(root), batch_size)
    return delivered((images for images, _ in batches), (SIDE, SIDE))


def dali(root: str, batch_size: int) -> Feed:
    from nvidia.dali import fn, pipeline_def, types

    @pipeline_def(batch_size=batch_size, num_threads=WORKERS, device_id=None)
    def crops() -> Any:
        files, labels = fn.readers.file(
            file_root=f"{root}/train", random_shuffle=True, initial_fill=batch_size
        )
        images = fn.decoders.image_random_crop(  # decodes only the crop's region
            files, device="cpu", random_area=AREA, random_aspect_ratio=ASPECT
        )
        images = fn.resize_crop_mirror(  # quicker than a resize and then a flip
            images, size=(SIDE, SIDE), mirror=fn.random.coin_flip(), interp_type=types.INTERP_LINEAR
        )
        return images, labels

    def batches() -> Iterator[list[torch.Tensor]]:
        pipeline = crops()
        while True:
            yield [torch.from_dlpack(output.as_tensor()) for output in pipeline.run()]

    return feed_of(batches())
