"""A quicker way through the PNGs that masks are: long runs of few colours.

zlib copies a repeated pixel byte by byte, which is most of the time that such a file takes. Each
function gives None where it does not apply, or was not compiled, and the caller then uses Pillow.
"""

import struct
import zlib
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

try:
    _compiled: Any = import_module("feedline.media._png")
except ImportError:
    _compiled = None

_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_GREY, _RGB, _PALETTE = 0, 2, 3
_MAX_SIDE = 8000  # larger files go through the checks on a header's claims


def decode(data: bytes) -> tuple[NDArray[np.uint8], bytes | None] | None:
    """The pixels and the palette of a sound grey, palette or RGB file of up to 8 bits."""
    if _compiled is None or not data.startswith(_START) or len(data) < 33:
        return None
    width, height, depth, kind, *methods = struct.unpack_from(">IIBBBBB", data, 16)
    usual = depth in (1, 2, 4, 8) if kind == _PALETTE else depth == 8 and kind in (_GREY, _RGB)
    if not usual or any(methods) or not (0 < width <= _MAX_SIDE and 0 < height <= _MAX_SIDE):
        return None
    chunks = _chunks(data)
    if b"IEND" not in chunks or b"acTL" in chunks or (kind == _PALETTE and b"PLTE" not in chunks):
        return None
    palette = b"".join(chunks[b"PLTE"]) if kind == _PALETTE else None
    if palette is not None and (len(palette) > 768 or len(palette) % 3):
        return None
    step = 3 if kind == _RGB else 1
    length = (width * step * depth + 7) // 8
    rows = np.empty((height, 1 + length), np.uint8)  # each begins with its filter
    if not _compiled.decode(b"".join(chunks.get(b"IDAT", ())), rows, 1 + length, step):
        return None
    if depth < 8:
        shifts = np.arange(8 - depth, -1, -depth)
        indices = (np.arange(256)[:, None] >> shifts & (1 << depth) - 1).astype(np.uint8)
        words = indices.view(f"u{len(shifts)}")[:, 0]
        return words.take(rows[:, 1:]).view(np.uint8)[:, :width], palette
    return rows[:, 1:].reshape(height, width, 3) if kind == _RGB else rows[:, 1:], palette


def map_colours(rgb: NDArray[np.uint8], table: bytes) -> NDArray[np.uint8] | None:
    """[h, w] of each colour's class, or 255. `table` is int32 pairs of 0xRRGGBB and class."""
    if _compiled is None or rgb.strides[1:] != (3, 1):
        return None
    labels = np.empty(rgb.shape[:2], np.uint8)
    _compiled.map_colours(rgb, table, labels)
    return labels


def _chunks(data: bytes) -> dict[bytes, list[memoryview]]:
    """By type, up to the first that is damaged."""
    chunks: dict[bytes, list[memoryview]] = {}
    view, at = memoryview(data), 8
    while (end := at + 8 + int.from_bytes(view[at : at + 4])) + 4 <= len(data):
        if zlib.crc32(view[at + 4 : end]) != int.from_bytes(view[end : end + 4]):
            break
        chunks.setdefault(data[at + 4 : at + 8], []).append(view[at + 8 : end])
        at = end + 4
    return chunks
