"""A class for each pixel."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from feedline.media.cache import PixelCache
from feedline.media.class_mask import IGNORE, decode_mask, mask_orientation
from feedline.media.image import read_header, upright
from feedline.storage.items import file_of
from feedline.targets.pixels import PixelTarget


@dataclass
class Mask(PixelTarget):
    has_classes = True
    needs = f'a "mask" [H, W] of class numbers, with {IGNORE} where there is none'
    dtype = np.uint8
    fill = IGNORE
    field = "masks"

    mask: NDArray[np.uint8]

    def classes(self) -> list[int]:
        counts = cv2.calcHist([self.mask], [0], None, [256], [0, 256]).ravel()
        return np.flatnonzero(counts[:IGNORE]).tolist()

    def renumbered(self, numbers: NDArray[np.int64]) -> Self:
        if numbers.tolist() == list(range(len(numbers))):
            return self
        table = np.full(256, IGNORE, np.uint8)
        table[: len(numbers)] = np.where(numbers < 0, IGNORE, numbers)[:IGNORE]
        return type(self)(np.asarray(cv2.LUT(self.mask, table), np.uint8))

    @classmethod
    def parse(cls, *values: Any) -> Self:
        """An array, a tensor or a Pillow image, of grey values or palette indices."""
        mask = np.asarray(values[0])
        mask = mask[0] if mask.ndim == 3 and len(mask) == 1 else mask
        if mask.ndim != 2 or not mask.size:
            raise ValueError(f"it is {list(mask.shape)}")
        if (mask != (numbers := mask.astype(np.uint8))).any():
            raise ValueError(f"it holds {mask[mask != numbers][0]}")
        return cls(np.ascontiguousarray(numbers))

    @classmethod
    def of_item(cls, item: Mapping[str, Any]) -> Self:
        """It may name a file, which EXIF turns as it does a layout's."""
        if not (file := file_of(item["mask"], "An item's mask")):
            return cls.parse(item["mask"])
        own = read_header(file)
        picture = read_header(image) if (image := file_of(item["image"], "An item")) else own
        return cls.parse(upright(decode_mask(file).pixels, mask_orientation(picture, own) or 1))

    @classmethod
    def of(cls, record: Any, cache: PixelCache | None) -> Self:
        return cls(record.stored_mask.read(cache) if record.stored_mask else record.mask)
