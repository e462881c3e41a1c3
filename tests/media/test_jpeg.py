"""The compiled decoder against Pillow."""

import io
import random
import re
from collections import Counter
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from feedline.media import jpeg
from tests.fuzzing.mutations import mutated
from tests.media.jpeg_files import SEEDS, drifting, noisy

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


def decoded(data, scale=1, region=None, entries=b""):
    return jpeg.decode(data, jpeg.read_header(data), scale, region, entries)


def checked(data, scale=1, region=(0, 0, 0, 0)):
    return jpeg.check(data, jpeg.read_header(data), scale, region)


def region_of(pixels, rng):
    (y0, y1), (x0, x1) = (sorted(rng.choices(range(side + 1), k=2)) for side in pixels.shape[:2])
    return (x0, y0, x1, y1), np.s_[y0:y1, x0:x1]


def assert_regions_equal(whole, data, scale, rng):
    """On a first visit and on a later one. Gives the entry points."""
    region, within = region_of(whole, rng)
    part, entries = checked(data, scale, region)
    assert np.array_equal(part[within], whole[within])
    region, within = region_of(whole, rng)
    assert np.array_equal(decoded(data, scale, region, entries)[within], whole[within])
    return entries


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


@settings(max_examples=300)
@given(KINDS, SCALES, st.integers(0, 1000))
def test_entry_points_depend_on_the_file_alone_and_change_no_byte(kind, scale, seed):
    data = encoded(**kind)
    entries = assert_regions_equal(by_pillow(data, scale), data, scale, random.Random(seed))
    assert entries == checked(data)[1] == checked(data, 2, None)[1]
    assert bool(entries) != kind["progressive"]


def test_checking_a_region_gives_the_verdict_and_the_bytes_of_a_whole_decode():
    files = [file.read_bytes() for file in sorted(SEEDS.glob("*.jpg"))]
    files += [(SEEDS / "baseline-odd-sampling.jpg").read_bytes(), noisy(), drifting()] * 3
    files += [noisy(restart_marker_blocks=5), noisy(subsampling=2, restart_marker_rows=1)] * 3
    outcomes = Counter()
    for number in range(2500):
        rng = random.Random(number)
        data, scale = mutated(files[number % len(files)], rng), rng.choice([1, 2, 4, 8])
        if not (header := jpeg.read_header(data)) or not 0 < header.height * header.width < 10**5:
            continue
        try:
            whole = decoded(data, scale)
        except Exception as error:
            with pytest.raises(type(error), match=re.escape(str(error))):
                checked(data, scale, (0, 0, rng.randrange(9), rng.randrange(9)))
            outcomes["bad"] += 1
        else:
            outcomes[bool(assert_regions_equal(whole, data, scale, rng))] += 1
    assert min(outcomes["bad"], outcomes[True], outcomes[False]) > 300


@pytest.mark.parametrize("restarts", [0, 60])
def test_the_codes_before_an_entry_point_are_not_read(restarts):
    data = noisy(restart_marker_blocks=restarts)
    start, region = jpeg.read_header(data).scan + 14, (0, 48, 64, 96)
    # Stuffing and markers stay, since entry points count bits without them.
    junk = re.sub(rb"(?s)(?<!\xff)[^\xff]", b"\xfe", data[start : start + 3000])
    spoilt = data[:start] + junk + data[start + 3000 :]
    assert np.array_equal(decoded(spoilt, 1, region, checked(data)[1])[48:], decoded(data)[48:])
    assert not np.array_equal(decoded(spoilt, 1, region)[48:], decoded(data)[48:])


@pytest.mark.parametrize("restarts", [0, 5])
def test_entry_points_that_do_not_fit_the_file_are_set_aside(restarts):
    data, other = (noisy(seed, restart_marker_blocks=restarts) for seed in (0, 1))
    own, foreign = checked(data)[1], checked(other)[1]
    assert len(own) == len(foreign)
    for wrong in (foreign, own[:-8], own + own, own[:-1], b"\xff" * len(own), bytes(len(own))):
        assert np.array_equal(decoded(data, 1, (0, 40, 64, 80), wrong)[40:80], decoded(data)[40:80])


def test_entry_points_take_a_hundredth_of_a_photo_at_most():
    for data in (noisy(), noisy(size=(375, 500), quality=75, subsampling=2)):
        assert len(data) / 200 < len(checked(data)[1]) <= len(data) / 100


def test_a_file_whose_dc_values_overflow_is_sound_without_entry_points():
    data = drifting()
    assert assert_regions_equal(by_pillow(data, 1), data, 1, random.Random(0)) == b""


@given(KINDS, SCALES)
def test_without_a_compiler_the_picture_is_the_same(kind, scale):
    data = encoded(**kind)
    compiled = decoded(data, scale)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jpeg, "compiled_decode", None)
        assert np.array_equal(decoded(data, scale), compiled)


def test_real_photos_equal_pillows(real_data):
    files = sorted(real_data.glob("flowers/val/*/*.jpg")) + sorted(real_data.glob("coco/*/*.jpg"))
    files += sorted(real_data.glob("images/jpeg/*.jp*g"))
    assert files
    for file in files:
        expected = np.asarray(Image.open(file).convert("RGB"))
        assert np.array_equal(decoded(file.read_bytes()), expected), file
        assert_regions_equal(expected, file.read_bytes(), 1, random.Random(file.name))


def test_pillow_alone_gives_the_same_pixels_and_finds_a_cut(monkeypatch):
    Image.effect_noise((70, 50), 60).convert("RGB").save(stream := io.BytesIO(), "JPEG")
    data, header = stream.getvalue(), jpeg.read_header(stream.getvalue())
    usual = jpeg.decode(data, header, 2)
    monkeypatch.setattr(jpeg, "compiled_decode", None)
    monkeypatch.setattr(jpeg, "HAS_SIMPLEJPEG", False)
    np.testing.assert_array_equal(jpeg.decode(data, header, 2), usual)
    with pytest.raises(ValueError, match="cut short"):
        jpeg.decode(data[:-300], header, 2)
