"""Lossless, arithmetic, thin and lying JPEGs, with the compiled decoder and without it."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from feedline.errors import BadRecordError
from feedline.geometry.affine import Affine
from feedline.geometry.picture_layer import PictureLayer
from feedline.geometry.tile import Tile
from feedline.media import jpeg
from feedline.media.frames import ImageFrames
from feedline.media.image import decode
from feedline.media.picture import ImageFile, MediaStore
from tests.media.jpeg_files import SEEDS, lossless, segment

SCALES = (1, 2, 4, 8)
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
PICTURE = np.asarray(Image.open(SEEDS / "picture.ppm"))
END = b"\xff\xd9"


@pytest.fixture(params=["compiled", "fallback"])
def decoder(request, monkeypatch):
    if request.param == "fallback":
        monkeypatch.setattr(jpeg, "compiled_decode", None)


def seed(name):
    return (SEEDS / f"{name}.jpg").read_bytes()


def encoded(pixels, mode="RGB", **options):
    Image.fromarray(pixels).convert(mode).save(stream := io.BytesIO(), "JPEG", **options)
    return stream.getvalue()


def claiming(data, height, width):
    at = jpeg.read_header(data).frame + 5
    return data[:at] + struct.pack(">HH", height, width) + data[at + 4 :]


@pytest.mark.usefixtures("decoder")
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(("channels", "interleaved"), [(3, True), (3, False), (1, True)])
def test_a_lossless_jpeg_is_its_picture_at_every_scale(scale, channels, interleaved):
    data = lossless(NOISE[..., :channels], interleaved)
    wanted = NOISE[..., :channels].reshape(48 // scale, scale, 64 // scale, scale, -1).mean((1, 3))
    assert np.abs(decode(data, "a", scale) - wanted).max() <= 0.5
    part = jpeg.decode(data, jpeg.read_header(data), scale, (2, 1, 5, 4))
    assert np.abs(part - wanted)[1:4, 2:5].max() <= 0.5


@pytest.mark.usefixtures("decoder")
def test_lossless_jpegs_of_any_size_and_from_cjpeg_are_read():
    for name in ("lossless", "lossless-restarts"):
        assert np.array_equal(decode(seed(name), "a"), PICTURE)
    for height, width in ((1, 1), (2, 3), (1, 64), (43, 7)):
        data = lossless(NOISE[:height, :width])
        assert np.array_equal(decode(data, "a"), NOISE[:height, :width])
        assert decode(data, "a", 8).shape == (-(-height // 8), -(-width // 8), 3)


@pytest.mark.usefixtures("decoder")
def test_a_lossless_jpeg_is_painted_and_is_a_frame_at_a_small_size(tmp_path):
    (file := tmp_path / "a.jpg").write_bytes(lossless(np.full_like(NOISE, (200, 128, 7))))
    out = np.zeros((3, 4, 3), np.uint8)
    picture = ImageFile(str(file), MediaStore())
    PictureLayer(picture).paint(
        Tile.whole({}, picture.header.size).then(Affine.scale(1 / 16, 1 / 16)), out
    )
    assert (out == (200, 128, 7)).all()
    assert np.array_equal(ImageFrames([str(file)]).read([0], (3, 4))[0], out)


@pytest.mark.usefixtures("decoder")
@pytest.mark.parametrize("ending", [b"", END])
def test_a_lossless_jpeg_cut_short_is_bad(ending):
    with pytest.raises(BadRecordError, match="cut short"):
        decode(lossless(NOISE)[:-200] + ending, "a", 4)


@pytest.mark.parametrize("interleaved", [True, False])
def test_the_c_code_writes_nothing_when_libjpeg_ignores_the_scale(interleaved):
    room = np.zeros(NOISE.size, np.uint8)
    out = room[: 6 * 8 * 3].reshape(6, 8, 3)
    assert not jpeg.compiled_decode(lossless(NOISE, interleaved), out, 8, (0, 0, 8, 6), False)
    assert not room.any()


@pytest.mark.parametrize("region", [(-1, 0, 4, 4), (0, 0, 44, 4), (0, 0, 4, 28), (5, 0, 4, 4)])
def test_the_c_code_refuses_a_region_that_is_not_within_its_array(region):
    with pytest.raises(ValueError, match="region"):
        jpeg.compiled_decode(seed("baseline"), np.zeros((27, 43, 3), np.uint8), 1, region, True)


def test_an_empty_region_beyond_the_picture_is_no_fault():
    arguments = (data := seed("baseline"), jpeg.read_header(data), 1, (90, 50, 90, 50))
    assert jpeg.decode(*arguments).shape == jpeg.check(*arguments)[0].shape == PICTURE.shape


@pytest.mark.usefixtures("decoder")
@pytest.mark.parametrize("mode", ["CMYK", "RGB"])
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("thickness", [1, 3, 7])
def test_a_jpeg_thinner_than_the_scale_is_whole(mode, scale, thickness):
    ramp = np.arange(256, dtype=np.uint8)[:, None].repeat(thickness, 1)
    wanted = np.arange(256).reshape(-1, scale).mean(1)
    for pixels, axis in ((ramp, 1), (ramp.T, 0)):
        line = decode(encoded(pixels, mode, quality=95), "a", scale).take(0, axis)
        assert np.abs(line - wanted[:, None]).max() < 2


@pytest.mark.usefixtures("decoder")
@pytest.mark.parametrize(
    ("name", "twin"),
    [
        *((f"cmyk-arithmetic{kind}", "cmyk") for kind in ("", "-progressive", "-restarts")),
        *((name, "baseline") for name in ("arithmetic", "arithmetic-progressive")),
        ("scan-per-component", "baseline"),
    ],
)
def test_another_coding_of_the_same_coefficients_is_the_same_picture(name, twin):
    data = seed(name)
    # The comment puts the end of Pillow's first 64 KB within the coded data.
    flawed = data[:2] + segment(0xFE, bytes(65536 - len(data) + 50)) + b"stray" + data[2:]
    for scale in SCALES:
        assert np.array_equal(decode(data, "a", scale), decode(seed(twin), "a", scale))
        assert np.array_equal(decode(flawed, "a", scale), decode(seed(twin), "a", scale))
    assert np.abs(decode(data, "a") - PICTURE.astype(int)).mean() < 6


@pytest.mark.usefixtures("decoder")
@pytest.mark.parametrize(
    ("name", "ending"),
    [("arithmetic", b""), ("cmyk-arithmetic", b""), ("cmyk-arithmetic-restarts", END)],
)
def test_an_arithmetic_jpeg_cut_short_is_bad(name, ending):
    with pytest.raises(BadRecordError, match="cut short"):
        decode(seed(name)[:-250] + ending, "a")


@pytest.mark.usefixtures("decoder")
@pytest.mark.parametrize("name", ["12-bit", "12-bit-progressive", "12-bit-lossless"])
def test_a_12_bit_jpeg_is_a_bad_record(name):
    with pytest.raises(BadRecordError, match="12-bit"):
        decode(seed(name), "a", 2)


@pytest.mark.parametrize("name", ["baseline", "progressive", "cmyk", "lossless"])
def test_a_jpeg_far_too_short_for_its_size_is_refused_without_decoding(monkeypatch, name):
    monkeypatch.delattr(jpeg, "_decode_strictly")
    with pytest.raises(BadRecordError, match="not 4000 × 3000 pixels"):
        decode(claiming(seed(name), 3000, 4000) + bytes(1 << 20), "a")


def test_a_long_jpeg_that_claims_too_much_is_refused_at_the_smallest_scale(monkeypatch):
    scales, lenient = set(), jpeg._decode_leniently

    def spy(data, scale):
        scales.add(scale)
        return lenient(data, scale)

    monkeypatch.setattr(jpeg, "_decode_leniently", spy)
    with pytest.raises(BadRecordError, match="cut short"):
        decode(claiming(encoded(np.tile(NOISE, (8, 8, 1))), 3000, 4000), "a")
    assert scales == {8}


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_the_shortest_jpeg_of_a_size_is_not_too_short(mode, progressive):
    blank = np.full((999, 1001), 128, np.uint8)
    data = encoded(blank, mode, optimize=True, progressive=progressive)
    assert (decode(data, "a", 8) == 128).all()
