"""The fast path for ordinary JPEGs: their header, and decoding only what is used."""

import io
import os
import re
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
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

HAS_SIMPLEJPEG = bool(find_spec("simplejpeg"))  #: it has no wheels for the newest Pythons

Region = tuple[int, int, int, int]  #: x0, y0, x1, y1

_START_OF_FRAME = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_BASELINE, _LOSSLESS, _ARITHMETIC = {0xC0, 0xC1}, {0xC3, 0xC7, 0xCB, 0xCF}, set(range(0xC9, 0xD0))
_START_OF_SCAN, _EXIF = 0xDA, 0xE1
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # those that a length follows
_AFTER_SCAN = re.compile(rb"\xff[\xc4\xd9\xda]")  # tables, the end, or another scan
_END = b"\xff\xd9"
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
    coding: int  # the frame's marker, such as 0xC0 for baseline
    frame: int  # the offset of that marker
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
            frame = (height, width, data[body + 5], marker, found.start())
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


def check(
    data: bytes, header: Header, scale: int, region: Region | None = None
) -> tuple[NDArray[np.uint8], bytes]:
    """As `decode`, but it raises for just the files that a whole decode would, whatever `region`.

    It also gives the file's entry points, with which `decode` skips the codes outside a region.
    Only a baseline file without a flaw has any.
    """
    if (
        compiled_decode
        and OWN_HUFFMAN
        and header.coding in _BASELINE
        and header.components in (1, 3)
    ):
        _require_enough_bytes(data, header)
        pixels, within = _canvas(header, scale, region)
        if (entries := _compiled.walk(data, pixels, scale, within)) is not None:
            return pixels, entries
    return decode(data, header, scale), b""


def decode(
    data: bytes, header: Header, scale: int, region: Region | None = None, entries: bytes = b""
) -> NDArray[np.uint8]:
    """The stored picture at 1/`scale` (1, 2, 4 or 8), as RGB. Raises if it is cut short.

    Given a `region`, only that need be filled in, and damage outside it may go unnoticed.
    `entries` are what `check` gave for the same bytes.
    """
    if region is None:
        _require_enough_bytes(data, header)
    if header.coding in _LOSSLESS and scale > 1:
        # libjpeg-turbo ignores the scale for these, and would overrun any caller's smaller buffer.
        whole = decode(data, header, 1, region and (0, 0, header.width, header.height))
        return np.asarray(Image.fromarray(whole).reduce(scale))
    pixels = _decode_strictly(data, header, scale, region, entries)
    if pixels is not None:
        return pixels
    if region is None:
        _require_every_row(data, header)
    pixels = _decode_leniently(data + _END, scale)
    if pixels.shape[:2] != _size(header, scale):
        raise ValueError("its headers disagree about its size")
    return pixels


def _size(header: Header, scale: int) -> tuple[int, int]:
    return -(-header.height // scale), -(-header.width // scale)


def _canvas(header: Header, scale: int, region: Region | None) -> tuple[NDArray[np.uint8], Region]:
    """An array for the whole picture, and the part of it to fill in."""
    height, width = _size(header, scale)
    # At an odd address, since libjpeg-turbo writes aligned rows past the processor's cache.
    pixels = np.empty(3 * height * width + 1, np.uint8)[1:].reshape(height, width, 3)
    if region is None or header.coding in _LOSSLESS:
        return pixels, (0, 0, width, height)
    x0, y0, x1, y1 = region
    return pixels, (min(x0, width), min(y0, height), min(x1, width), min(y1, height))


def _decode_strictly(
    data: bytes, header: Header, scale: int, region: Region | None, entries: bytes
) -> NDArray[np.uint8] | None:
    """None for a file with a flaw, harmless or not, or with unusual colours or subsampling."""
    if header.components not in (1, 3):
        return None
    if compiled_decode:
        pixels, within = _canvas(header, scale, region)
        is_done = compiled_decode(data, pixels, scale, within, OWN_HUFFMAN, entries)
        return pixels if is_done else None
    # simplejpeg may choose to scale a tiny lossless picture unasked.
    if not HAS_SIMPLEJPEG or header.coding in _LOSSLESS:
        return None
    import simplejpeg

    size = _size(header, scale)
    try:
        pixels = simplejpeg.decode_jpeg(data, min_height=size[0], min_width=size[1], strict=True)
    except (ValueError, KeyError):
        return None
    return pixels if pixels.shape[:2] == size else None


def _decode_leniently(data: bytes, scale: int) -> NDArray[np.uint8]:
    # Not `Image.open`, whose limit on pixels is lower than ours.
    from PIL.JpegImagePlugin import JpegImageFile

    image = JpegImageFile(io.BytesIO(data))
    image.decodermaxblock = len(data)  # the arithmetic decoder cannot wait for more
    # Not rounded, or a side shorter than `scale` would get a weaker one.
    image.draft(None, (image.width / scale, image.height / scale))  # type: ignore[arg-type]
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _require_enough_bytes(data: bytes, header: Header) -> None:
    """Raise, without decoding, if the first scan is too short for the size that the header claims.

    Huffman coding spends at least a bit on each block, or on each sample if it is lossless.
    Arithmetic coding has no such floor.
    """
    fields = data[header.frame + 10 : header.frame + 10 + 3 * header.components]
    sampling = {id_: divmod(both, 16) for id_, both in zip(fields[::3], fields[1::3], strict=False)}
    start = header.scan + 2 + int.from_bytes(data[header.scan + 2 : header.scan + 4])
    scanned = data[header.scan + 5 : start - 3 : 2]
    if header.coding in _ARITHMETIC or not sampling:
        return
    across, down = map(max, zip(*sampling.values(), strict=True))
    samples = sum(x * y for id_, (x, y) in sampling.items() if id_ in scanned)
    samples = samples * header.height * header.width // max(1, across * down)
    end = start + samples // (8 if header.coding in _LOSSLESS else 8 * 64)
    if end > len(data) or _AFTER_SCAN.search(data, start, end):
        raise ValueError(f"it is cut short, or is not {header.width} × {header.height} pixels")


def _require_every_row(data: bytes, header: Header) -> None:
    """Raise if the picture needs more bytes than the file has.

    Decoders fill missing rows with grey and only warn, as they do about harmless flaws. So put
    different fillings where the data ends: the pictures differ only if the decoder used them.
    """
    end = data.find(_END, header.scan)
    whole = data[:end] if end >= 0 else data.removesuffix(b"\xff")
    if header.coding in _ARITHMETIC and end >= 0:  # its encoders leave out the final zeros
        whole += bytes(4096 + header.height * header.width // 16)
    # A large gap shows at the smallest scale already, which takes far less memory.
    is_large = header.height * header.width > 1 << 23
    for scale in (8, 1) if is_large and header.coding not in _LOSSLESS else (1,):
        plain = _decode_leniently(whole + _END, scale)
        for filling in _FILLINGS:
            if not np.array_equal(plain, _decode_leniently(whole + filling + _END, scale)):
                raise ValueError("it is cut short")
