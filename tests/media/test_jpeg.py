"""The compiled decoder against Pillow."""

import io
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from feedline.media import jpeg

KINDS = st.fixed_dictionaries(
    {
        "size": st.sampled_from([(203, 131), (17, 9), (64, 48)]),
        "mode": st.sampled_from(["RGB", "L"]),
        "subsampling": st.sampled_from([0, 1, 2]),
        "quality": st.sampled_from([30, 100]),
        "optimize": st.booleans(),
        "progressive": st.sampled_from([False, False, True]),
        "restart_marker_blocks": st.sampled_from([0, 3]),
    }
)
SCALES = st.sampled_from([1, 2, 4, 8])


@cache
def encoded(size, mode, **options):
    rng = np.random.default_rng(0)
    smooth = Image.fromarray(rng.integers(0, 256, (9, 12, 3), np.uint8)).resize(size)
    pixels = np.array(smooth)
    pixels[:, size[0] // 2 :] ^= rng.integers(0, 128, pixels[:, size[0] // 2 :].shape, np.uint8)
    stream = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(stream, "JPEG", **options)
    return stream.getvalue()


def decoded(data, scale=1, region=None):
    return jpeg.decode(data, jpeg.read_header(data), scale, region)


def by_pillow(data, scale):
    image = Image.open(io.BytesIO(data))
    image.draft(None, (image.width // scale, image.height // scale))
    return np.asarray(image.convert("RGB"))


def test_the_compiled_decoder_is_built_and_in_use():
    assert jpeg.compiled_decode is not None


@given(KINDS, SCALES)
def test_a_whole_picture_equals_pillows_at_every_scale(kind, scale):
    data = encoded(**kind)
    assert np.array_equal(decoded(data, scale), by_pillow(data, scale))


@settings(max_examples=300)
@given(KINDS, SCALES, st.data())
def test_a_region_has_the_bytes_of_the_whole_picture(kind, scale, draws):
    data = encoded(**kind)
    whole = decoded(data, scale)
    (y0, y1), (x0, x1) = (
        sorted(draws.draw(st.tuples(st.integers(0, side), st.integers(0, side))))
        for side in whole.shape[:2]
    )
    part = decoded(data, scale, (x0, y0, x1, y1))
    assert np.array_equal(part[y0:y1, x0:x1], whole[y0:y1, x0:x1])


@settings(max_examples=400)
@given(KINDS, SCALES, st.lists(st.tuples(st.floats(0, 1), st.integers(0, 255)), max_size=4))
def test_a_damaged_file_is_refused_or_equals_pillows_in_whole_and_in_part(kind, scale, damage):
    data = bytearray(encoded(**kind))
    scan = jpeg.read_header(bytes(data)).scan + 14
    for place, byte in damage:
        data[scan + int(place * (len(data) - scan - 3))] = byte
    try:
        whole = decoded(bytes(data), scale)
    except (ValueError, OSError):
        assert damage
        return
    assert np.array_equal(whole, by_pillow(data, scale))
    y, x = whole.shape[0] // 2, whole.shape[1] // 2
    assert np.array_equal(
        decoded(bytes(data), scale, (x, 0, 2 * x, y))[:y, x : 2 * x], whole[:y, x : 2 * x]
    )


@given(KINDS, SCALES)
def test_without_a_compiler_the_picture_is_the_same(kind, scale):
    data = encoded(**kind)
    compiled = decoded(data, scale)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jpeg, "compiled_decode", None)
        assert np.array_equal(decoded(data, scale), compiled)


def test_real_photos_equal_pillows(real_data):
    files = sorted(real_data.glob("flowers/val/*/*.jpg")) + sorted(real_data.glob("coco/*/*.jpg"))
    assert files
    for file in files:
        expected = np.asarray(Image.open(file).convert("RGB"))
        assert np.array_equal(decoded(file.read_bytes()), expected), file


def test_pillow_alone_gives_the_same_pixels_and_finds_a_cut(monkeypatch):
    Image.effect_noise((70, 50), 60).convert("RGB").save(stream := io.BytesIO(), "JPEG")
    data, header = stream.getvalue(), jpeg.read_header(stream.getvalue())
    usual = jpeg.decode(data, header, 2)
    monkeypatch.setattr(jpeg, "compiled_decode", None)
    monkeypatch.setattr(jpeg, "HAS_SIMPLEJPEG", False)
    np.testing.assert_array_equal(jpeg.decode(data, header, 2), usual)
    with pytest.raises(ValueError, match="cut short"):
        jpeg.decode(data[:-300], header, 2)
