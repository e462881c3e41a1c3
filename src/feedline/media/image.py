"""Any image file as upright 8-bit RGB, recognised by its content."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from feedline.errors import BadRecordError, FeedlineError
from feedline.media import deep, jpeg
from feedline.media.header import ImageHeader, known_header
from feedline.storage.files import read_bytes, read_part
from feedline.storage.reader import current_reader

Pixels = NDArray[np.uint8]  #: [H, W, 3], RGB

MAX_PIXELS = 180_000_000
MAX_SIDE = 1_000_000  # Pillow answers much longer rows with a `MemoryError`
# Decoders take memory for the size that a header claims. A larger picture than this must have a
# byte for so many pixels, which only a blank one lacks. Bilevel scans can, and are cheap.
_LARGE, _PIXELS_PER_BYTE = 64_000_000, 10_000
_HEADER_BYTES = (4096, 131_072)  # enough for most files, and for a camera's EXIF thumbnail
# Pillow knows many more, among them EPS, which it reads by running Ghostscript on the file.
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF", "HEIF")
_HEIC_BRANDS = (b"heic", b"heix", b"hevc", b"hevx", b"heim", b"heis", b"mif1", b"msf1")


def read_image(file: str, range: deep.Range | None = None) -> Pixels:
    """The whole picture. Raises `BadRecordError` if it cannot be decoded."""
    data = read_bytes(file)
    header = parse_header(data, file)
    pixels = upright(decode(data, file, range=range), header.orientation)
    return np.require(pixels, requirements=["C", "W"])


def read_deep_values(file: str) -> NDArray[Any] | None:
    """Those of a picture with over 8 bits a channel, and None for any other."""
    data = read_bytes(file)
    return None if jpeg.read_header(data) else _deep_values(data, file)


def _deep_values(data: bytes, file: str) -> NDArray[Any] | None:
    with opened(data, file) as image:
        if not deep.is_deep(image):
            return None
    with loaded(data, file) as image:
        return deep.deep_values(image, data)


def read_header(file: str) -> ImageHeader:
    """Size and orientation, without decoding. Raises `BadRecordError` if it is no image."""
    if known := known_header(file):
        return known
    for size in () if current_reader() else _HEADER_BYTES:  # a sample needs all of it anyway
        start = read_part(file, 0, size)
        # Other formats may keep their orientation after the pixels.
        if jpeg.read_header(start) or (start.startswith(b"\x89PNG") and b"IDAT" in start):
            with contextlib.suppress(BadRecordError):
                return parse_header(start, file)
    return parse_header(read_bytes(file), file)


def parse_header(data: bytes, file: str) -> ImageHeader:
    return inspect(data, file)[0]


def inspect(data: bytes, file: str) -> tuple[ImageHeader, jpeg.Header | None]:
    """The header, and all that it says if the file is a JPEG."""
    if found := jpeg.read_header(data):
        header = ImageHeader(found.height, found.width, found.orientation)
    else:
        with opened(data, file) as image:
            header = ImageHeader(image.height, image.width, _orientation(image))
    require_sane_size(header.height, header.width, file)
    return header, found


def require_sane_size(height: int, width: int, file: str) -> None:
    if not 0 < height * width <= MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise BadRecordError(
            file,
            f"it is {width} × {height} pixels; "
            f"an image may have from 1 to {MAX_PIXELS:,}, and {MAX_SIDE:,} on a side",
        )


def require_enough_bytes(height: int, width: int, data: bytes, file: str) -> None:
    if height * width > max(_LARGE, _PIXELS_PER_BYTE * len(data)):
        raise BadRecordError(
            file, f"it claims {width} × {height} pixels, but has only {len(data):,} bytes"
        )


def decode(data: bytes, file: str, scale: int = 1, range: deep.Range | None = None) -> Pixels:
    """The whole picture as stored.

    Only a JPEG heeds `scale`, and only a picture with over 8 bits a channel heeds `range`.
    """
    if header := jpeg.read_header(data):
        return decode_jpeg(data, header, file, scale, None, b"")[0]
    if range and (values := _deep_values(data, file)) is not None:
        return deep.to_bytes(values, range)
    with loaded(data, file) as image:
        return to_rgb(image)


def decode_jpeg(
    data: bytes,
    header: jpeg.Header,
    file: str,
    scale: int,
    region: jpeg.Region | None,
    entries: bytes | None,
) -> tuple[Pixels, bytes]:
    """The picture as `jpeg.decode` gives it, and its entry points.

    `entries` is None for bytes that are not known to be sound. All of those are checked.
    """
    require_enough_bytes(header.height, header.width, data, file)
    with _blaming(file):
        if entries is None:
            return jpeg.check(data, header, scale, region)
        return jpeg.decode(data, header, scale, region, entries), entries


def upright(pixels: Pixels, orientation: int) -> Pixels:
    """Undo an EXIF orientation."""
    if orientation > 4:
        pixels = cv2.transpose(pixels)  # type: ignore[assignment]
    axis = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if axis is None else cv2.flip(pixels, axis)  # type: ignore[return-value]


@contextlib.contextmanager
def _blaming(file: str) -> Iterator[None]:
    """Decoders raise all kinds of errors on damaged bytes, and each means a bad record."""
    try:
        yield
    except (MemoryError, FeedlineError):
        raise
    except Image.DecompressionBombError as error:
        raise BadRecordError(file, f"it has too many pixels ({error})") from error
    except UnidentifiedImageError as error:
        raise BadRecordError(file, "it is not an image") from error
    except Exception as error:
        raise BadRecordError(file, f"it cannot be decoded ({error})") from error


@contextlib.contextmanager
def opened(data: bytes, file: str) -> Iterator[Image.Image]:
    if not data:
        raise BadRecordError(file, "it is empty")
    if data[4:8] == b"ftyp" and data[8:12] in _HEIC_BRANDS and b"avif" not in data[:64]:
        _enable_heic(file)
    Image.init()
    with _blaming(file), warnings.catch_warnings(action="ignore"):  # of size, and of broken EXIF
        yield Image.open(io.BytesIO(data), formats=[f for f in _FORMATS if f in Image.OPEN])


@contextlib.contextmanager
def loaded(data: bytes, file: str) -> Iterator[Image.Image]:
    """As `opened`, with every row decoded."""
    with opened(data, file) as image:
        if image.mode != "1":
            require_enough_bytes(image.height, image.width, data, file)
        if image.format == "PNG" and _keeps_last_pixel(image, 90):
            with opened(data, file) as again:
                if _keeps_last_pixel(again, 91):
                    raise BadRecordError(file, "it has fewer rows than its header claims")
        image.load()
        yield image


def _keeps_last_pixel(image: Image.Image, value: int) -> bool:
    """Decode a PNG over a marked canvas, since Pillow stops without a word where its rows end."""
    canvas, last = Image.new(image.mode, image.size, None), (image.width - 1, image.height - 1)
    canvas.putpixel(last, value)
    mark = canvas.getpixel(last)
    image.im = canvas.im
    return image.getpixel(last) == mark


def _enable_heic(file: str) -> None:
    try:
        import pillow_heif
    except ImportError:
        raise FeedlineError(
            f"{file} is a HEIC image, which needs a decoder: pip install pillow-heif"
        ) from None
    pillow_heif.register_heif_opener()


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    # The base method, because PNG's own decodes the picture to look for EXIF data after it.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    return orientation if orientation in range(1, 9) else 1


def to_rgb(image: Image.Image) -> Pixels:
    if deep.is_deep_grey(image):  # `convert` would clip these to white
        values = np.asarray(image)
        pixels = deep.to_bytes(values, deep.usual_range(values))
        if "transparency" in image.info:
            pixels[values == image.info["transparency"]] = 255
        return pixels
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))
