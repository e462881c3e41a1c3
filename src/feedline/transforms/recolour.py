"""Operations on the colours of a canvas. Each works in place, by lookup table where it can."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from feedline.geometry.resample import kernels
from feedline.media.image import Pixels

LEVELS = np.arange(256, dtype=np.float32)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13


def look_up(pixels: Pixels, table: NDArray[Any]) -> None:
    """Map levels through `table`, which is [256] or [256, 3] and is rounded and clipped here."""
    table = np.rint(table).clip(0, 255).astype(np.uint8)
    cv2.LUT(pixels, table.reshape(1, 256, -1), dst=pixels)


def brightness(pixels: Pixels, factor: float) -> None:
    cv2.convertScaleAbs(pixels, dst=pixels, alpha=factor)


def contrast(pixels: Pixels, factor: float) -> None:
    mean = float(_LUMA @ cv2.mean(pixels)[:3])
    look_up(pixels, mean + factor * (LEVELS - mean))


def saturation(pixels: Pixels, factor: float) -> None:
    cv2.transform(pixels, factor * np.eye(3, dtype=np.float32) + (1 - factor) * _LUMA, dst=pixels)


def grayscale(pixels: Pixels) -> None:
    cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB, dst=pixels)


def shift_hsv(pixels: Pixels, hue: float, saturation: int = 0, value: int = 0) -> None:
    """Add to the hue (a full turn is 180, as in OpenCV), saturation and value (0 to 255)."""
    if kernels:  # it gives the same bytes in one pass, but may leave some columns
        levels = (max(-255, min(each, 255)) for each in (saturation, value))
        pixels = pixels[:, kernels.shift_hsv(pixels, round(hue) % 180, *levels) :]
        if not pixels.size:
            return
    cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV, dst=pixels)
    look_up(pixels, np.stack([(LEVELS + round(hue)) % 180, LEVELS + saturation, LEVELS + value], 1))
    cv2.cvtColor(pixels, cv2.COLOR_HSV2RGB, dst=pixels)


def sharpness(pixels: Pixels, factor: float) -> None:
    smooth = cv2.filter2D(pixels, -1, _SMOOTH, borderType=cv2.BORDER_REPLICATE)
    cv2.addWeighted(pixels, factor, smooth, 1 - factor, 0, dst=pixels)


def posterize(pixels: Pixels, bits: int) -> None:
    pixels &= (0xFF << (8 - bits)) & 0xFF


def solarize(pixels: Pixels, threshold: float) -> None:
    look_up(pixels, np.where(threshold <= LEVELS, 255 - LEVELS, LEVELS))


def autocontrast(pixels: Pixels) -> None:
    ranges = [cv2.minMaxLoc(channel)[:2] for channel in cv2.split(pixels)]
    tables = [(LEVELS - low) * 255 / (high - low) if high > low else LEVELS for low, high in ranges]
    look_up(pixels, np.stack(tables, 1))


def equalize(pixels: Pixels) -> None:
    cv2.merge([cv2.equalizeHist(channel) for channel in cv2.split(pixels)], dst=pixels)
