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


class DecodedPhotos(Photos):
    """Keeps each photo's pixels, also halved up to three times where a crop could use that."""

    def __init__(self, root: str | Path) -> None:
        from torchvision.transforms.v2 import functional

        super().__init__(root)
        self.resized_crop, self.flip = functional.resized_crop, functional.horizontal_flip
        self.levels = {file: _levels(file) for file in self.files}  # shared by the forked workers

    def crop(self, file: Path) -> torch.Tensor:
        levels = self.levels[file]
        x0, y0, x1, y1 = random_window(levels[0].shape[2], levels[0].shape[1])
        level = sum(min(x1 - x0, y1 - y0) >= SIDE << each for each in range(1, len(levels)))
        window = (length >> level for length in (y0, x0, y1 - y0, x1 - x0))
        crop = self.resized_crop(levels[level], *window, [SIDE, SIDE])
        return self.flip(crop) if random.random() < 0.5 else crop


def _levels(file: Path) -> list[torch.Tensor]:
    with Image.open(file) as image:
        smaller = [image.reduce(by) for by in (2, 4, 8) if min(image.size) >= by * SIDE]
        return [torch.from_numpy(np.array(each)).permute(2, 0, 1) for each in (image, *smaller)]


def feed_of(batches: Any) -> Feed:
    """Deliver batches of (uint8 [B, 224, 224, 3], labels)."""
    return delivered((images.permute(0, 3, 1, 2) for images, _ in batches), (SIDE, SIDE))


def pillow(root: str, batch_size: int) -> Feed:
    return feed_of(endless(PillowPhotos(root), batch_size))


def torchvision(root: str, batch_size: int, cache: bool = False) -> Feed:
    batches = endless(DecodedPhotos(root) if cache else TorchvisionPhotos(root), batch_size)
    return delivered((images for images, _ in batches), (SIDE, SIDE))


def dali_pipeline(root: str, batch_size: int, threads: int, on_gpu: bool) -> Any:
    from nvidia.dali import fn, pipeline_def, types

    @pipeline_def(batch_size=batch_size, num_threads=threads, device_id=0 if on_gpu else None)
    def crops() -> Any:
        files, labels = fn.readers.file(
            file_root=f"{root}/train", random_shuffle=True, initial_fill=batch_size
        )
        images = fn.decoders.image_random_crop(  # decodes only the crop's region
            files, device="mixed" if on_gpu else "cpu", random_area=AREA, random_aspect_ratio=ASPECT
        )
        images = fn.resize_crop_mirror(  # quicker than a resize and then a flip
            images, size=(SIDE, SIDE), mirror=fn.random.coin_flip(), interp_type=types.INTERP_LINEAR
        )
        return images, labels.gpu() if on_gpu else labels

    return crops()


def dali(root: str, batch_size: int) -> Feed:
    def batches() -> Iterator[list[torch.Tensor]]:
        pipeline = dali_pipeline(root, batch_size, WORKERS, on_gpu=False)
        while True:
            yield [torch.from_dlpack(output.as_tensor()) for output in pipeline.run()]

    return feed_of(batches())
