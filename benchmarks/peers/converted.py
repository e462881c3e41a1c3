"""The crops by FFCV, which first converts the photos to one file of JPEGs or of raw pixels."""

import os
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
from ffcv import transforms
from ffcv.fields import IntField, RGBImageField, decoders
from ffcv.loader import Loader, OrderOption
from ffcv.pipeline.compiler import Compiler
from ffcv.reader import Reader
from ffcv.writer import DatasetWriter
from numpy.typing import NDArray
from PIL import Image

from benchmarks import quality
from benchmarks.data import photos
from benchmarks.peers.crops import AREA, ASPECT, SIDE, Photos, feed_of
from benchmarks.timing import WORKERS, Feed


class WholePhotos(Photos):
    def crop(self, file: Path) -> NDArray[np.uint8]:
        with Image.open(file) as image:
            return np.asarray(image)


def convert(root: str, file: str, mode: str) -> dict[str, float]:
    """With FFCV's defaults, so in mode "jpg" each photo is encoded again, at quality 90."""
    fields = {"image": RGBImageField(write_mode=mode), "label": IntField()}
    start = time.perf_counter()
    DatasetWriter(file, fields, num_workers=WORKERS).from_indexed_dataset(WholePhotos(root))
    seconds = time.perf_counter() - start
    with open(file) as written:
        os.fsync(written)  # or the system would be writing it during the turns
    return {"seconds": seconds, "bytes": Path(file).stat().st_size}


def ffcv(file: str, batch_size: int) -> Feed:
    crop = decoders.RandomResizedCropRGBImageDecoder((SIDE, SIDE), AREA, ASPECT)
    steps = [crop, transforms.RandomHorizontalFlip()]
    records = np.arange(Reader(file).num_samples, dtype=np.uint64)
    indices = np.tile(records, 250)  # an epoch as long as ImageNet's
    loader = _loader(file, batch_size, steps, order=OrderOption.RANDOM, indices=indices)
    return feed_of(chain.from_iterable(repeat(loader)))


def psnr(root: str, modes: dict[str, str]) -> dict[str, dict[float, float]]:
    Compiler.set_enabled(False)  # the pixels come from its C++ either way
    figures = {}
    for name, mode in modes.items():
        with tempfile.NamedTemporaryFile() as file:
            convert(root, file.name, mode)
            figures[name] = quality.psnr_by_fraction(partial(_centre_crops, root, file.name))
    return figures


def _centre_crops(root: str, file: str, fraction: float) -> Iterator[quality.Crop]:
    files, crop = photos(root), decoders.CenterCropRGBImageDecoder((SIDE, SIDE), fraction)
    ((images, _),) = _loader(file, len(files), [crop], order=OrderOption.SEQUENTIAL)
    for photo, pixels in zip(files, images.numpy(), strict=True):
        with Image.open(photo) as image:
            side = int(fraction * min(image.size))  # it cuts at whole pixels
            x, y = (image.width - side) // 2, (image.height - side) // 2
        yield photo, (x, y, x + side, y + side), pixels


def _loader(file: str, batch_size: int, steps: list[Any], **options: Any) -> Loader:
    pipelines = {
        "image": [*steps, transforms.ToTensor()],
        "label": [decoders.IntDecoder(), transforms.ToTensor()],
    }
    return Loader(file, batch_size, WORKERS, os_cache=True, pipelines=pipelines, **options)
