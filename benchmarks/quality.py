"""How close the loader's pixels come to Pillow's bilinear resize of the fully decoded photo."""

from pathlib import Path
from statistics import median

import cv2
import numpy as np
from PIL import Image

import feedline as fl
from benchmarks import feeds
from benchmarks.data import photos
from benchmarks.peers.crops import SIDE

FRACTIONS = (1.0, 0.7, 0.4)


def psnr_by_fraction(root: Path) -> dict[float, float]:
    """The median PSNR in dB, over up to 64 photos, of a centre crop of each fraction."""
    count = min(64, len(photos(root)))
    medians = {}
    for fraction in FRACTIONS:
        crop = {"center_crop": {"fraction": fraction}}
        with fl.Loader(feeds.plan("classify", root, count, transforms=[crop]), workers=0) as loader:
            batch = loader.batch(0)
        files = [root / name.partition(":")[2] for name in batch.ids]
        images = batch.images.permute(0, 2, 3, 1).contiguous().numpy()
        medians[fraction] = median(
            cv2.PSNR(image, _reference(file, fraction))
            for image, file in zip(images, files, strict=True)
        )
    return medians


def _reference(file: Path, fraction: float) -> np.ndarray:
    image = Image.open(file).convert("RGB")
    x, y, half = image.width / 2, image.height / 2, min(image.size) * fraction / 2
    box = (x - half, y - half, x + half, y + half)
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box))
