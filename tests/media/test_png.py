import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from feedline.media import png

pytestmark = pytest.mark.skipif(png._compiled is None, reason="needs the compiled part")


def png_of(stream, width, height, kind):
    header = struct.pack(">IIBBBBB", width, height, 8, kind, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + stream[:5], b"IDAT" + stream[5:], b"IEND")
    framed = ((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def random_file(rng):
    """Rows of any filter, with runs, repeats and noise, deflated in any way."""
    (width, height), step = rng.integers(1, 90, 2), rng.choice([1, 3])
    rows = np.resize(rng.integers(0, 256, rng.integers(1, 40)), (height, 1 + width * step))
    rows *= rng.random(rows.shape) < rng.choice([0.02, 1])
    rows += rng.geometric(0.3, rows.shape) * (rng.random(rows.shape) < rng.choice([0, 0.01, 1]))
    rows[:, 0] = rng.integers(0, 5, height)
    deflate = zlib.compressobj(rng.integers(0, 10), strategy=rng.integers(0, 5))
    stream = deflate.compress(rows.astype(np.uint8).tobytes()) + deflate.flush()
    return stream, (width, height, 0 if step == 1 else 2)


def pillow(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def test_every_filter_and_kind_of_block_decodes_as_pillow_does():
    rng = np.random.default_rng(0)
    for _ in range(400):
        stream, header = random_file(rng)
        data = png_of(stream, *header)
        assert np.array_equal(png.decode(data)[0], pillow(data))


def test_a_damaged_stream_is_declined_or_inflated_as_zlib_does():
    rng, declined = np.random.default_rng(1), 0
    for _ in range(1000):
        stream, header = random_file(rng)
        assert png.decode(png_of(stream[: rng.integers(len(stream))], *header)) is None
        damaged = bytearray(stream)
        damaged[rng.integers(len(stream))] ^= 1 << rng.integers(8)
        if (decoded := png.decode(png_of(bytes(damaged), *header))) is None:
            declined += 1
        else:
            sound = zlib.compress(zlib.decompressobj(-15).decompress(damaged[2:]))
            assert np.array_equal(decoded[0], pillow(png_of(sound, *header)))
    assert declined > 200


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_palettes_of_every_depth_give_their_indices(bits):
    indices = np.random.default_rng(0).integers(0, 1 << bits, (9, 13), np.uint8)
    picture, stream = Image.fromarray(indices), io.BytesIO()
    picture.putpalette(palette := bytes(np.arange(3 << bits).astype(np.uint8)))
    picture.save(stream, "PNG", bits=bits)
    pixels, found = png.decode(stream.getvalue())
    assert np.array_equal(pixels, indices)
    assert found == palette


def test_a_chunk_with_a_wrong_checksum_is_declined():
    data = bytearray(png_of(zlib.compress(bytes(6), 0), 2, 2, 0))
    assert png.decode(bytes(data)) is not None
    data[-21] ^= 1
    assert png.decode(bytes(data)) is None
