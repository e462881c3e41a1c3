"""Masks of classes, stored as grey, palette or colour images."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from feedline.errors import BadRecordError
from feedline.media import image, jpeg, png
from feedline.media.cache import PixelCache
from feedline.media.frames import cached
from feedline.order.hashing import key_of
from feedline.storage.files import read_bytes

IGNORE = 255
GREY = 0x010101  #: times a value, its colour as 0xRRGGBB
JPEG_NOISE = 48  #: how far a JPEG may move a channel from the colour that was meant


class MaskPixels(NamedTuple):
    """A mask as it is stored."""

    pixels: NDArray[Any]  #: [h, w] of values or palette indices, or uint8 [h, w, 3] of colours
    palette: bytes | None = None  #: RGB, for each index
    lossy: bool = False


def decode_mask(file: str) -> MaskPixels:
    """Wholly transparent pixels are black. Raises `BadRecordError` if it cannot be decoded."""
    data = read_bytes(file)
    if (plain := png.decode(data)) is not None:
        return MaskPixels(*plain)
    image.parse_header(data, file)  # refuses a huge image before it is decoded
    if jpeg.read_header(data):
        return MaskPixels(image.decode(data, file), lossy=True)
    with image.loaded(data, file) as stored:
        if stored.mode == "P":
            return MaskPixels(np.asarray(stored), bytes(stored.getpalette() or ()))
        if stored.mode in ("L", "RGB", "F") or stored.mode.startswith("I"):
            pixels = np.asarray(stored)
            if stored.mode == "F" and not (pixels % 1 == 0).all():
                raise BadRecordError(file, "it holds fractions, and a mask holds class numbers")
            return MaskPixels(pixels if pixels.dtype == np.uint8 else pixels.astype(np.int32))
        if stored.mode == "1":
            return MaskPixels(np.asarray(stored.convert("L")))
        rgba = np.asarray(stored.convert("RGBA"))
    seen = rgba[..., 3:] > 0
    if not rgba[..., :3].any() and seen.any() and not seen.all():
        raise BadRecordError(file, "only its transparency varies; save that as a grey image")
    return MaskPixels(rgba[..., :3] * seen)


def packed(rgb: NDArray[np.uint8]) -> NDArray[np.int32]:
    """[h, w] of 0xRRGGBB."""
    colours = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA).view("<i4")[..., 0]
    colours &= 0xFFFFFF
    return colours


def palette_colours(palette: bytes) -> list[int]:
    return [int.from_bytes(palette[at : at + 3]) for at in range(0, len(palette), 3)]


def channels(colour: int) -> NDArray[np.int16]:
    return np.array([colour >> 16, colour >> 8 & 255, colour & 255], np.int16)


class ClassMap:
    """The class of each value and of each colour that has one, given as pairs with the class.

    A value stands for its grey in a colour mask, and a grey colour for its value in a grey one.
    `binary` splits a JPEG at half its range.
    """

    def __init__(
        self,
        values: Sequence[Sequence[int]],
        colours: Sequence[Sequence[int]],
        binary: bool = False,
    ) -> None:
        self._values = {value: label for value, label in values}  # noqa: C416
        self._colours = {colour: label for colour, label in colours}  # noqa: C416
        self._binary = binary
        greys = {value * GREY: label for value, label in values if 0 <= value < 256}
        self._rgb = greys | self._colours
        self._grey = {c // GREY: k for c, k in self._rgb.items() if c % GREY == 0} | self._values
        self._grey_table = _table([self._grey.get(value, IGNORE) for value in range(256)])
        self._index_table = _table([self._values.get(index, IGNORE) for index in range(256)])
        self._rgb_table = np.array([*self._rgb.items()], np.int32).tobytes()
        self.key = key_of("mask", repr((self._values, self._colours, binary)))

    def __call__(self, mask: MaskPixels, file: str) -> NDArray[np.uint8]:
        pixels = mask.pixels
        if mask.lossy:
            return self._nearest(pixels, file)
        if pixels.ndim == 3:
            labels = png.map_colours(pixels, self._rgb_table)
            return _by_runs(packed(pixels), self._rgb) if labels is None else labels
        if pixels.dtype != np.uint8:
            return _by_runs(pixels, self._grey)
        table = self._grey_table
        if mask.palette is not None:
            table = self._index_table.copy()
            for index, colour in enumerate(palette_colours(mask.palette)):
                table[index] = self._colours.get(colour, table[index])
        return cv2.LUT(pixels, table)  # type: ignore[return-value]

    @cached_property
    def _is_too_close_for_jpeg(self) -> bool:
        return any(
            label != its and abs(channels(colour) - channels(other)).max() < JPEG_NOISE // 2
            for (colour, label), (other, its) in combinations(self._rgb.items(), 2)
        )

    def _nearest(self, rgb: NDArray[np.uint8], file: str) -> NDArray[np.uint8]:
        if self._binary:
            return (rgb[..., 1] > 127).view(np.uint8)
        if self._is_too_close_for_jpeg:
            raise BadRecordError(
                file, "it is a JPEG, which cannot keep such close values apart; use PNG masks"
            )
        labels = np.full(rgb.shape[:2], IGNORE, np.uint8)
        least = np.full(rgb.shape[:2], JPEG_NOISE + 1, np.uint8)
        for colour, label in self._rgb.items():
            apart = cv2.absdiff(rgb, np.array([*channels(colour), 0], np.float64))
            distance = np.maximum(np.maximum(apart[..., 0], apart[..., 1]), apart[..., 2])
            labels[distance < least] = label
            np.minimum(least, distance, out=least)
        return labels


def _table(labels: list[int]) -> NDArray[np.uint8]:
    return np.array(labels, np.uint8)


def runs(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The value and the length of each run of equal values, row after row."""
    flat = values.ravel()
    edges = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [len(flat)]])
    return flat[edges[:-1]], np.diff(edges)


def _by_runs(values: NDArray[np.int32], classes: dict[int, int]) -> NDArray[np.uint8]:
    found, lengths = runs(values)
    distinct, places = np.unique(found, return_inverse=True)
    labels = _table([classes.get(value, IGNORE) for value in distinct.tolist()])
    return np.repeat(labels[places], lengths).reshape(values.shape)


class MaskFile(NamedTuple):
    """A mask in a file, with the EXIF orientation that makes it upright."""

    file: str
    classes: ClassMap
    orientation: int = 1

    def read(self, cache: PixelCache | None) -> NDArray[np.uint8]:
        salt = self.classes.key ^ self.orientation
        return cached(cache, self.file, salt, partial(_read, self.classes, self.orientation))


def _read(classes: ClassMap, orientation: int, file: str) -> NDArray[np.uint8]:
    return image.upright(classes(decode_mask(file), file), orientation)


def mask_orientation(picture: image.ImageHeader, own: image.ImageHeader) -> int | None:
    """What makes the mask upright; None if it does not have its image's shape.

    A mask without an orientation takes its image's, unless its shape shows that it is upright.
    """
    height, width = picture.size

    def misfit(orientation: int) -> int:
        mask_height, mask_width = own._replace(orientation=orientation).size
        return abs(mask_height * width - mask_width * height)

    best = min((own.orientation,) if own.orientation > 1 else (picture.orientation, 1), key=misfit)
    if misfit(best) < max(height, width, *own.size):  # as much as rounding a side explains
        return best
    return None
