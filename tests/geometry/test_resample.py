"""Resampling against Pillow, with the compiled kernel and without."""

from statistics import median

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from feedline.geometry import resample as resampling
from feedline.geometry.affine import Affine, bounds
from feedline.geometry.picture_layer import OVERSAMPLING, PictureLayer
from feedline.geometry.resample import footprint, resample
from feedline.geometry.tile import Tile
from feedline.media.picture import Decoded, ImageFile, MediaStore

SIDES = st.integers(1, 90)


@pytest.fixture(params=["compiled", "opencv"])
def kernel(request, monkeypatch):
    assert resampling.kernels is not None
    if request.param == "opencv":
        monkeypatch.setattr(resampling, "kernels", None)


@pytest.fixture(scope="module")
def photos(real_data):
    return sorted(real_data.glob("flowers/val/*/*.jpg"))[::8]


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def painted(picture, matrix, size):
    out = np.zeros((*size, 3), np.uint8)
    PictureLayer(picture).paint(Tile.whole({}, picture.header.size).then(matrix), out)
    return out


@given(SIDES, SIDES, SIDES, SIDES, st.booleans())
def test_the_kernel_is_within_rounding_of_pillow_even_on_noise(
    height, width, rows, columns, mirror
):
    pixels = noise(height, width)
    matrix = Affine.crop(bounds((height, width)), (rows, columns))
    expected = np.asarray(Image.fromarray(pixels).resize((columns, rows), Image.BILINEAR))
    if mirror:
        matrix, expected = matrix.then(Affine.mirror(columns)), expected[:, ::-1]
    out = painted(Decoded(pixels), matrix, (rows, columns))
    assert np.abs(out.astype(int) - expected).max() <= 2


@given(SIDES, SIDES, SIDES, SIDES, st.floats(-9, 99), st.floats(-12, 12))
def test_the_vector_and_plain_loops_give_the_same_bytes(height, width, rows, columns, start, step):
    assert_the_same_in_every_loop(noise(height, width), rows, columns, start, step, start, step)


@pytest.mark.parametrize("step", [0.3, 1, 1.37, 2, 2.6, 3.3, 3.5, 7.9])
@pytest.mark.parametrize("columns", [5, 6, 16, 23, 96])
def test_the_loops_agree_at_every_reduction_and_in_a_mirror(step, columns):
    for rows, x, y in ((1, 1, 1), (6, -1, 1), (7, 1, -1), (12, -1, -1)):
        across = (1.3 if x > 0 else 1.3 + step * columns, x * step)
        down = (0.6 if y > 0 else 0.6 + 5.5 * rows, y * 5.5)
        assert_the_same_in_every_loop(noise(70, 760), rows, columns, *across, *down)


def assert_the_same_in_every_loop(pixels, rows, columns, *steps):
    """Plain, with AVX2, and with AVX-512, as far as this processor has them."""
    outs = np.zeros((3, rows, columns, 3), np.uint8)
    for simd, out in enumerate(outs):
        resampling.kernels.resize(pixels, out, *steps, simd)
    assert (outs == outs[0]).all()


@given(SIDES, SIDES, st.floats(0.2, 4), st.floats(-180, 180))
def test_the_vector_and_plain_warps_give_the_same_bytes(height, width, zoom, degrees):
    back = Affine.scale(zoom, zoom).then(Affine.turn(degrees)).centred((50, 60), (height, width))
    outs = np.full((3, 50, 60, 3), 114, np.uint8)
    for simd, out in enumerate(outs):
        resampling.kernels.warp(noise(height, width), out, back, bounds((height, width)), simd)
    assert (outs == outs[0]).all()


@given(SIDES, SIDES, st.floats(0.2, 4), st.floats(1, 89))
def test_the_warp_kernel_agrees_with_opencv(height, width, zoom, degrees):
    picture = Decoded(noise(height, width))
    matrix = Affine.scale(zoom, zoom).then(Affine.turn(degrees)).centred((height, width), (50, 60))
    matrix = matrix.then(Affine.shift(0.123, 0.456))  # so that no centre lies just on an edge
    compiled = painted(picture, matrix, (50, 60))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(resampling, "kernels", None)
        # Before version 5, OpenCV rounds positions to 1/32 of a pixel.
        assert np.abs(painted(picture, matrix, (50, 60)).astype(int) - compiled).max() <= 8


@pytest.mark.usefixtures("kernel")
def test_a_shift_by_whole_pixels_copies_and_touches_nothing_else():
    pixels, expected = noise(20, 30), np.zeros((40, 50, 3), np.uint8)
    expected[7:27, 5:35] = pixels
    assert np.array_equal(painted(Decoded(pixels), Affine.shift(5, 7), (40, 50)), expected)


@pytest.mark.usefixtures("kernel")
@given(st.floats(0.05, 3), st.sampled_from([0, 0, 7, 90, 140]), st.floats(-30, 30))
def test_pixels_outside_the_footprint_do_not_matter(zoom, degrees, shift):
    pixels, size = noise(160, 200), (24, 32)
    matrix = Affine.scale(zoom, zoom).then(Affine.turn(degrees)).centred((160, 200), size)
    matrix = matrix.then(Affine.shift(shift, 0))
    window = (20.5, 10, 170, 150.25)
    x0, y0, x1, y1 = footprint(matrix, window, (160, 200), size)
    spoilt = 255 - pixels
    spoilt[y0:y1, x0:x1] = pixels[y0:y1, x0:x1]
    outs = np.zeros((2, *size, 3), np.uint8)
    for source, out in zip((pixels, spoilt), outs, strict=True):
        resample(source, matrix, window, out)
    assert np.array_equal(*outs)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize(
    "reduction", [0.5, 1.3, 2, 2 * OVERSAMPLING, 3.5, 4 * OVERSAMPLING, 8 * OVERSAMPLING]
)
def test_photos_keep_35_db_at_every_reduction_and_jpeg_scale(photos, reduction):
    scores = []
    for file in photos:
        image = Image.open(file)
        size = int((image.height - 2) / reduction), int((image.width - 2) / reduction)
        box = (1.3, 0.7, 1.3 + size[1] * reduction, 0.7 + size[0] * reduction)
        out = painted(ImageFile(str(file), MediaStore()), Affine.crop(box, size), size)
        scores.append(cv2.PSNR(out, np.asarray(image.resize(size[::-1], Image.BILINEAR, box))))
    assert median(scores) >= 35


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("reduction", [1.5, 3, 6])
def test_turned_photos_keep_35_db_too(photos, reduction):
    scores = []
    for file in photos:
        image, side = Image.open(file), int(96 / reduction)
        turned = image.rotate(10, Image.BICUBIC)
        x, y = image.width / 2, image.height / 2
        expected = turned.resize((side, side), Image.BILINEAR, (x - 48, y - 48, x + 48, y + 48))
        matrix = Affine.turn(10).then(Affine.scale(1 / reduction, 1 / reduction))
        matrix = matrix.centred(image.size[::-1], (side, side))
        out = painted(Decoded(np.asarray(image)), matrix, (side, side))
        scores.append(cv2.PSNR(out, np.asarray(expected)))
    assert median(scores) >= 35


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("reduction", [1, 5])
def test_exif_orientation_is_part_of_the_one_resample(tmp_path, orientation, reduction):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(noise(5, 7)).resize((205, 135)).save(tmp_path / "a.jpg", exif=exif, quality=95)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg"))
    size = (upright.height // reduction, upright.width // reduction)
    matrix = Affine.scale(1 / reduction, 1 / reduction)
    out = painted(ImageFile(str(tmp_path / "a.jpg"), MediaStore()), matrix, size)
    assert cv2.PSNR(out, np.asarray(upright.resize(size[::-1], Image.BILINEAR))) >= 35
