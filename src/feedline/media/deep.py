"""Pictures with more than 8 bits a channel: 12-bit cameras, thermal images, floats."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

Range = tuple[float, float]  #: the values that become 0 and 255


def is_deep(image: Image.Image) -> bool:
    """Ask before the image is loaded."""
    modes = (str(tile[3]) for tile in getattr(image, "tile", ()))
    # A BMP's "BGR;16" is 16 bits for all three channels.
    return is_deep_grey(image) or (image.format != "BMP" and any(";16" in mode for mode in modes))


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def deep_values(image: Image.Image, data: bytes) -> NDArray[Any]:
    """[H, W] or RGB [H, W, 3], as stored. Pillow keeps only the high byte of a 16-bit colour."""
    if is_deep_grey(image):
        return np.asarray(image)
    how = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    values = cv2.imdecode(np.frombuffer(data, np.uint8), how)
    if values is None or values.shape[:2] != (image.height, image.width):
        raise ValueError("its 16-bit colours cannot be read")
    return values[..., ::-1]


def usual_range(values: NDArray[Any]) -> Range:
    """For a source that gives none."""
    return (0, 65535 if values.dtype.kind != "f" else 1 if values.max() <= 1 else 255)


def range_of(values: NDArray[Any]) -> Range | None:
    """Their least and most. None if none is finite."""
    finite = values[np.isfinite(values)]
    return (finite.min().item(), finite.max().item()) if finite.size else None


def to_bytes(values: NDArray[Any], range: Range) -> NDArray[np.uint8]:
    """RGB [H, W, 3]. Values beyond `range` are clipped, and NaN is black."""
    low, high = range
    scaled = (values - np.float32(low) if low else values) * np.float32(255 / (high - low))
    pixels = np.rint(np.nan_to_num(scaled).clip(0, 255)).astype(np.uint8)
    return pixels if pixels.ndim == 3 else np.repeat(pixels[..., None], 3, axis=2)
