import contextlib
import io
import re
import struct
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from feedline.errors import BadRecordError, FeedlineError
from feedline.media import image
from feedline.media.image import decode, parse_header, read_header, read_image

END = b"\xff\xd9"
SCALES = (1, 2, 4, 8)
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (43, 61, 3), np.uint8))
SMOOTH = NOISE.resize((4, 3)).resize((61, 43), Image.Resampling.BICUBIC)
JPEGS = {
    "baseline": {},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_blocks": 2},
    "progressive with restarts": {"progressive": True, "restart_marker_rows": 1},
}


def encoded(picture, format, **options):
    stream = io.BytesIO()
    picture.save(stream, format, **options)
    return stream.getvalue()


def saved(folder, data, name="a.JPEG"):
    (folder / name).write_bytes(data)
    return str(folder / name)


def error(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


@pytest.mark.parametrize(
    ("format", "mode", "most"),
    [
        *((format, "RGB", 0) for format in ("PNG", "BMP", "TIFF", "PPM")),
        *(("PNG", mode, 0) for mode in ("1", "L", "P")),
        *(("JPEG", mode, 2) for mode in ("L", "RGB", "CMYK")),
        ("TIFF", "CMYK", 0),
        ("WEBP", "RGB", 2),
        ("GIF", "P", 0),
    ],
)
def test_any_format_under_any_name_is_the_same_picture_in_rgb(tmp_path, format, mode, most):
    picture = SMOOTH.convert(mode)
    pixels = read_image(saved(tmp_path, encoded(picture, format, **_quality(format))))
    assert (pixels.dtype, pixels.shape, pixels.flags.writeable) == (np.uint8, (43, 61, 3), True)
    assert error(pixels, picture.convert("RGB")) <= most


def _quality(format):
    return {"quality": 95} if format in ("JPEG", "WEBP") else {}


def test_an_animation_gives_its_first_frame(tmp_path):
    red, blue = (Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))
    data = encoded(red, "GIF", save_all=True, append_images=[blue])
    assert error(read_image(saved(tmp_path, data)), red) == 0


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_16_bits_are_scaled_and_not_clipped(tmp_path, format):
    picture = Image.fromarray(np.array([[0, 257 * 10, 257 * 128, 65535]], np.uint16))
    pixels = read_image(saved(tmp_path, encoded(picture, format)))
    assert pixels[0, :, 1].tolist() == [0, 10, 128, 255]


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
def test_transparency_is_composited_on_white(tmp_path, format):
    picture = Image.fromarray(np.array([[[0, 0, 0, a] for a in (0, 128, 255)]], np.uint8))
    pixels = read_image(saved(tmp_path, encoded(picture, format, lossless=True)))
    assert pixels[0, :, 0].tolist() == [255, 127, 0]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_upright_and_its_header_says_how_large(tmp_path, format, orientation):
    file = saved(tmp_path, encoded(SMOOTH, format, exif=exif(orientation), **_quality(format)))
    wanted = SMOOTH.copy()
    wanted.info["exif"] = exif(orientation).tobytes()
    wanted = ImageOps.exif_transpose(wanted)
    assert read_header(file).size == (wanted.height, wanted.width)
    assert error(read_image(file), wanted) < 2


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("profile", [10, 50_000])
def test_a_header_is_read_without_the_whole_file(tmp_path, monkeypatch, format, profile):
    filler = np.random.default_rng(0).bytes(profile)
    data = encoded(NOISE.resize((900, 600)), format, exif=exif(6), icc_profile=filler)
    monkeypatch.delattr(image, "read_bytes")
    assert read_header(saved(tmp_path, data)) == (600, 900, 6)


def test_a_header_behind_much_else_is_still_found(tmp_path):
    data = encoded(NOISE, "JPEG", icc_profile=bytes(300_000))
    assert read_header(saved(tmp_path, data)) == (43, 61, 1)


@pytest.mark.parametrize("kind", JPEGS)
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_with_harmless_flaws_has_the_clean_files_pixels(kind, mode):
    clean = encoded(NOISE.convert(mode), "JPEG", **JPEGS[kind])
    tables, scan = clean.index(b"\xff\xdb"), clean.index(b"\xff\xda")
    flawed = [
        clean[:-2],
        clean[:-1],
        clean + b"trailing text",
        clean[:-2] + b"\0stray bytes before the end" + END,
        clean[:tables] + b"\0\0stray" + clean[tables:],
        clean[:scan] + b"stray" + clean[scan:],
    ]
    for scale in SCALES:
        wanted = decode(clean, "a", scale)
        assert wanted.shape == (-(-43 // scale), -(-61 // scale), 3)
        for data in flawed:
            assert np.array_equal(decode(data, "a", scale), wanted)


def cuts_inside_scans(data):
    """Places in the coded picture, and all around its restart markers."""
    for scan in re.finditer(rb"\xff\xda.*?(?=\xff[\xc4\xda\xd9\xdd])", data, re.DOTALL):
        first = scan.start() + 2 + int.from_bytes(scan[0][2:4])
        yield from range(first, scan.end() - 1, 37)
        for restart in re.finditer(rb"\xff[\xd0-\xd7]", scan[0]):
            yield from range(scan.start() + restart.start(), scan.start() + restart.end() + 1)


@pytest.mark.parametrize("kind", JPEGS)
@pytest.mark.parametrize("ending", [b"", END])
def test_a_jpeg_cut_short_is_bad_at_every_scale(kind, ending):
    data = encoded(NOISE, "JPEG", **JPEGS[kind])
    cuts = [*range(0, data.index(b"\xff\xda"), 61), *cuts_inside_scans(data)]
    assert len(cuts) > 30
    read = []
    for cut in cuts:
        for scale in SCALES:
            with contextlib.suppress(BadRecordError):
                decode(data[:cut] + ending, "a", scale)
                read.append((cut, scale))
    assert read == []


@pytest.mark.parametrize("format", ["PNG", "WEBP", "BMP", "TIFF", "GIF"])
def test_other_formats_cut_short_are_bad(tmp_path, format):
    data = encoded(NOISE, format)
    for share in (0.01, 0.5, 0.9):
        with pytest.raises(BadRecordError):
            read_image(saved(tmp_path, data[: int(len(data) * share)]))


@pytest.mark.parametrize(("data", "reason"), [(b"", "empty"), (b"<html>404", "not an image")])
def test_what_is_no_image_is_a_bad_record(tmp_path, data, reason):
    for read in (read_image, read_header):
        with pytest.raises(BadRecordError, match=rf"a\.JPEG: it is {reason}"):
            read(saved(tmp_path, data))


def test_heic_without_its_decoder_names_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(FeedlineError, match="pip install pillow-heif") as caught:
        read_image(saved(tmp_path, b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"))
    assert not isinstance(caught.value, BadRecordError)


def claiming(format, width, height):
    """A small file whose header claims this size."""
    data = encoded(NOISE, format)
    if format == "JPEG":
        at = data.index(b"\xff\xc0") + 5
        return data[:at] + struct.pack(">HH", height, width) + data[at + 4 :]
    if format == "GIF":
        return data[:6] + struct.pack("<HH", width, height) + data[10:]
    if format == "AVIF":
        at = data.index(b"ispe") + 8
        return data[:at] + struct.pack(">II", width, height) + data[at + 8 :]
    chunk = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_more_than_180_megapixels_are_refused_from_the_header(tmp_path, format):
    assert parse_header(claiming(format, 15_000, 11_900), "a").size == (11_900, 15_000)
    for read in (read_image, read_header):
        with pytest.raises(BadRecordError, match="pixels"):
            read(saved(tmp_path, claiming(format, 15_000, 12_001)))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "AVIF"])
def test_a_tiny_file_that_claims_a_huge_size_is_refused_without_decoding(monkeypatch, format):
    if format not in Image.registered_extensions().values():
        pytest.skip(f"this Pillow has no {format}")
    data = claiming(format, 13_000, 13_000)
    monkeypatch.delattr(Image.core, "new")
    monkeypatch.delattr(image.jpeg, "decode")
    with pytest.raises(BadRecordError, match="claims 13000 × 13000 pixels"):
        decode(data, "a")


def test_a_row_too_long_for_pillow_is_a_bad_record(tmp_path):
    with pytest.raises(BadRecordError, match="on a side"):
        read_image(saved(tmp_path, claiming("PNG", 170_000_000, 1)))


def test_a_png_with_fewer_rows_than_it_claims_is_bad():
    with pytest.raises(BadRecordError, match="fewer rows"):
        decode(claiming("PNG", 61, 44), "a")


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "I;16"])
def test_no_value_of_a_pngs_last_pixel_looks_like_a_missing_row(mode):
    for value in (0, 90, 91, 255):
        picture = Image.new(mode, (3, 2), value)
        picture = Image.open(io.BytesIO(data := encoded(picture, "PNG")))
        assert np.array_equal(decode(data, "a"), image.to_rgb(picture))


@given(st.sampled_from(["JPEG", "PNG", "BMP", "GIF"]), st.integers(0, 700), st.binary(max_size=6))
def test_any_damage_gives_a_picture_or_a_bad_record(format, at, patch):
    data = encoded(SMOOTH, format)
    data = data[:at] + patch + data[at + len(patch) :]
    with contextlib.suppress(BadRecordError):
        height, width, _ = parse_header(data, "a")
        if height * width < 1e6:
            assert decode(data, "a").shape == (height, width, 3)


def test_real_photos_are_upright_under_every_orientation(real_data):
    first, *others = map(read_image, map(str, sorted((real_data / "images/exif").glob("*.jpg"))))
    assert (first.shape, len(others)) == ((1200, 1800, 3), 5)
    assert all(error(first[::3, ::3], other[::3, ::3]) < 4 for other in others)


def test_real_pngs_read_alike_whether_interlaced_or_not(real_data):
    pixels = {f.stem: read_image(str(f)) for f in (real_data / "images/png").glob("*.png")}
    interlaced = [name for name in pixels if name.startswith("basi")]
    assert len(interlaced) == 15
    for name in interlaced:
        assert np.array_equal(pixels[name], pixels[name.replace("basi", "basn")])
    assert 50 < pixels["basn0g16"].mean() < 200
    corners = {name: p[0, 0].tolist() for name, p in pixels.items() if name.startswith("tb")}
    assert corners == {name: [255, 255, 255] for name in corners}


def test_real_jpegs_match_their_references(real_data):
    files = sorted((real_data / "images/jpeg").glob("*.jpeg"))
    assert len(files) == 10
    for file in files:
        pixels = read_image(str(file))
        for scale in SCALES:
            wanted = tuple(-(-side // scale) for side in pixels.shape[:2])
            assert decode(file.read_bytes(), "a", scale).shape[:2] == wanted
        if (reference := file.with_suffix(".png")).exists():
            assert error(pixels, read_image(str(reference))) < (5 if "rgb" in file.name else 1)
