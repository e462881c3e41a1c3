"""The two halves of a crop, each alone in two processes with nothing to hand over."""

import functools
import math
from pathlib import Path

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from benchmarks.data import photos
from benchmarks.peers.crops import SIDE, random_window
from benchmarks.peers.stock import endless
from benchmarks.timing import Feed


def decoding(root: str, batch_size: int) -> Feed:
    """Decoding whole photos that are already in memory."""
    files = [file.read_bytes() for file in photos(root)]

    def decode(batch: list[bytes]) -> int:
        for data in batch:
            simplejpeg.decode_jpeg(data)
        return len(batch)

    return iter(endless(files, batch_size, collate_fn=decode))


def resampling(root: str, batch_size: int) -> Feed:
    """Resampling random crops of photos decoded at the smallest scale that enlarges nothing."""
    from feedline.geometry.affine import Affine
    from feedline.geometry.resample import resample

    files, crops = photos(root), []
    for index in range(256):
        pixels, window = _reduced_crop(files[index % len(files)])
        x0, y0, x1, y1 = window
        a, e = SIDE / (x1 - x0), SIDE / (y1 - y0)
        crops.append((pixels, Affine(a, 0, -a * x0, 0, e, -e * y0), window))
    images = np.empty((batch_size, SIDE, SIDE, 3), np.uint8)

    def render(batch: list[tuple]) -> int:
        for crop, out in zip(batch, images, strict=True):
            resample(*crop, out)
        return len(batch)

    return iter(endless(crops, batch_size, collate_fn=render, worker_init_fn=_one_thread))


def _reduced_crop(file: Path) -> tuple[NDArray[np.uint8], tuple[int, ...]]:
    height, width, *_ = simplejpeg.decode_jpeg_header(file.read_bytes())
    x0, y0, x1, y1 = window = random_window(width, height)
    shrink = max(n for n in (1, 2, 4, 8) if n == 1 or min(x1 - x0, y1 - y0) >= n * SIDE)
    pixels = _decoded(file, math.ceil(height / shrink), math.ceil(width / shrink))
    return pixels, tuple(edge // shrink for edge in window)


@functools.cache
def _decoded(file: Path, height: int, width: int) -> NDArray[np.uint8]:
    return simplejpeg.decode_jpeg(file.read_bytes(), min_height=height, min_width=width)


def _one_thread(worker: int) -> None:
    import cv2

    cv2.setNumThreads(0)
