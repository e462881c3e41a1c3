"""How close a loader's pixels come to Pillow's bilinear resize of the fully decoded photo."""

from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

FRACTIONS = (1.0, 0.7, 0.4)

Box = tuple[float, float, float, float]
Crop = tuple[Path, Box, NDArray[np.uint8]]  # a photo, the part of it that is meant, and its pixels


def psnr_by_fraction(centre_crops: Callable[[float], Iterable[Crop]]) -> dict[float, float]:
    """The median PSNR in dB, for centre crops of each fraction of the short side."""
    return {each: median(_psnr(*crop) for crop in centre_crops(each)) for each in FRACTIONS}


def _psnr(file: Path, box: Box, pixels: NDArray[np.uint8]) -> float:
    height, width, _ = pixels.shape
    with Image.open(file) as image:
        reference = image.convert("RGB").resize((width, height), Image.Resampling.BILINEAR, box)
    return cv2.PSNR(pixels, np.asarray(reference))
