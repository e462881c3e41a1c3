"""JPEGs for tests, most of them of kinds that Pillow cannot write."""

import io
import struct
from pathlib import Path

import numpy as np
from PIL import Image

SEEDS = Path(__file__).parents[1] / "fuzzing" / "seeds"


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def noisy(seed=0, size=(96, 64), **options):
    """With enough bytes for several entry points in a row. `size` is (height, width)."""
    pixels = np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8)
    options = {"quality": 100, "subsampling": 0} | options
    Image.fromarray(pixels).save(stream := io.BytesIO(), "JPEG", **options)
    return stream.getvalue()


def drifting(side=32):
    """Grey, with each block's DC value 2,047 above the last, which no encoder would write."""
    data = b"\xff\xd8" + segment(0xDB, bytes([0, *[1] * 64]))
    data += segment(0xC0, struct.pack(">BHHBBBB", 8, side, side, 1, 1, 0x11, 0))
    for table, symbol in ((0x00, 11), (0x10, 0)):  # one code each, of one bit
        data += segment(0xC4, bytes([table, 1, *[0] * 15, symbol]))
    data += segment(0xDA, bytes([1, 1, 0, 0, 63, 0]))
    return data + _stuffed(f"0{2047:b}0" * (side // 8) ** 2) + b"\xff\xd9"


def lossless(pixels, interleaved=True):
    """[h, w, 1 or 3], each sample predicted from its left, as in annex H of ITU-T T.81."""
    height, width, count = pixels.shape
    values = pixels.astype(int)
    predicted = np.roll(values, 1, axis=1)
    predicted[1:, 0], predicted[0, 0] = values[:-1, 0], 128
    names = b"RGB"[:count]
    fields = b"".join(bytes([name, 0x11, 0]) for name in names)
    data = b"\xff\xd8" + segment(0xC3, struct.pack(">BHHB", 8, height, width, count) + fields)
    data += segment(0xC4, bytes([0, 0, 0, 0, 9, *[0] * 12, *range(9)]))  # nine codes of four bits
    for scan in [list(range(count))] if interleaved else [[at] for at in range(count)]:
        fields = b"".join(bytes([names[at], 0]) for at in scan)
        data += segment(0xDA, bytes([len(scan), *fields, 1, 0, 0]))
        bits = "".join(map(_coded, (values - predicted)[..., scan].ravel().tolist()))
        data += _stuffed(bits)
    return data + b"\xff\xd9"


def _stuffed(bits):
    bits += "1" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")


def _coded(difference):
    size = abs(difference).bit_length()
    value = difference if difference >= 0 else difference + (1 << size) - 1
    return f"{size << size | value:0{4 + size}b}"
