"""The fast path for ordinary JPEGs: their header, and decoding only what is used."""

import io
import os
import re
import sys
from importlib import import_module
from typing import NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

try:
    _compiled = import_module("feedline.media._jpeg")
    # Binding fails where Pillow keeps its libjpeg to itself.
    compiled_decode = _compiled.decode if _compiled.bind(os.fsencode(Image.core.__file__)) else None
except ImportError:  # installed without a compiler
    compiled_decode = None

# Our Huffman stage plugs into libjpeg-turbo's internals, so only into versions it has run in.
HUFFMAN_VERSIONS = ("3.1", "3.2")
TURBO_VERSION: str = getattr(Image.core, "libjpeg_turbo_version", "")
OWN_HUFFMAN = sys.byteorder == "little" and TURBO_VERSION.rpartition(".")[0] in HUFFMAN_VERSIONS

Region = tuple[int, int, int, int]  #: x0, y0, x1, y1

_START_OF_FRAME = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN, _EXIF = 0xDA, 0xE1
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # those that a length follows
# Coded data, with every restart marker for a decoder that is waiting for one.
_FILLINGS = [
    b"".join(noise + bytes([0xFF, restart]) for restart in range(0xD0, 0xD8)) + noise
    for noise in (bytes(range(0x55, 0xFF)) * 4, bytes(range(0xFA, 0, -1)) * 4)
]


class Header(NamedTuple):
    """What the segments before the first scan say."""

    height: int  # as stored
    width: int
    components: int
    orientation: int  # EXIF's, 1 to 8
    scan: int  # the offset of the first scan's marker


def read_header(data: bytes) -> Header | None:
    """The header, or None if `data` is not a JPEG that reaches its first scan."""
    if not data.startswith(b"\xff\xd8"):
        return None
    at, frame, orientation = 2, None, None
    while found := _MARKER.search(data, at):
        marker, body = data[found.end() - 1], found.end() + 2
        at = found.end() + int.from_bytes(data[found.end() : body])
        if at > len(data):
            break
        if marker == _START_OF_SCAN:
            return Header(*frame, orientation or 1, found.start()) if frame else None
        if marker in _START_OF_FRAME and at >= body + 6:
            height, width = (int.from_bytes(data[body + k : body + k + 2]) for k in (1, 3))
            frame = (height, width, data[body + 5])
        elif marker == _EXIF and orientation is None and data.startswith(b"Exif\0\0", body):
            orientation = _orientation(data[body + 6 : at])
    return None


def _orientation(tiff: bytes) -> int:
    """The orientation tag of the first directory. Pillow's parser costs a tenth of a decode."""
    little = tiff.startswith(b"II")

    def number(at: int, size: int) -> int:
        return int.from_bytes(tiff[at : at + size], "little" if little else "big")

    first = number(4, 4)
    for entry in range(first + 2, min(first + 2 + 12 * number(first, 2), len(tiff)), 12):
        if number(entry, 2) == 0x0112:
            value = number(entry + 8, 4 if number(entry + 2, 2) == 4 else 2)  # type 4 is LONG
            return value if 1 <= value <= 8 else 1
    return 1


def decode(
    data: bytes, header: Header, scale: int, region: Region | None = None
) -> NDArray[np.uint8]:
    """The stored picture at 1/`scale` (1, 2, 4 or 8), as RGB. Raises if it is cut short.

    Given a `region`, only that need be filled in, and damage below it may go unnoticed.
    """
    size = -(-header.height // scale), -(-header.width // scale)
    pixels = _decode_strictly(data, size, scale, region) if header.components in (1, 3) else None
    if pixels is not None:
        return pixels
    if region is None:
        _require_every_row(data, header)
    return _decode_leniently(data + b"\xff\xd9", scale)


def _decode_strictly(
    data: bytes, size: tuple[int, int], scale: int, region: Region | None
) -> NDArray[np.uint8] | None:
    """None for a file with a flaw, harmless or not, or with an unusual subsampling."""
    if compiled_decode:
        pixels = np.empty((*size, 3), np.uint8)
        region = region or (0, 0, size[1], size[0])
        return pixels if compiled_decode(data, pixels, scale, region, OWN_HUFFMAN) else None
    try:
        pixels = simplejpeg.decode_jpeg(data, min_height=size[0], min_width=size[1], strict=True)
    except (ValueError, KeyError):
        return None
    return pixels if pixels.shape[:2] == size else None


def _decode_leniently(data: bytes, scale: int) -> NDArray[np.uint8]:
    # Not `Image.open`, whose limit on pixels is lower than ours.
    from PIL.JpegImagePlugin import JpegImageFile

    image = JpegImageFile(io.BytesIO(data))
    image.draft(None, (max(1, image.width // scale), max(1, image.height // scale)))
    return np.asarray(image.convert("RGB"))


def _require_every_row(data: bytes, header: Header) -> None:
    """Raise if the picture needs more bytes than the file has.

    Decoders fill missing rows with grey and only warn, as they do about harmless flaws. So put
    different fillings where the data ends: the pictures differ only if the decoder used them.
    """
    end = data.find(b"\xff\xd9", header.scan)
    whole = data[:end] if end >= 0 else data.removesuffix(b"\xff")
    plain = _decode_leniently(whole + b"\xff\xd9", 1)
    for filling in _FILLINGS:
        if not np.array_equal(plain, _decode_leniently(whole + filling + b"\xff\xd9", 1)):
            raise ValueError("it is cut short")
