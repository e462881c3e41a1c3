"""Text, boxes, masks and keypoints on pictures."""

import colorsys
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from feedline.media.image import Pixels

Colour = tuple[int, int, int]

BLACK, WHITE, PAPER = (0, 0, 0), (255, 255, 255), (250, 250, 251)


class Box(NamedTuple):
    corners: Sequence[float]  #: xyxy, in pixels of the picture that it is drawn on
    colour: Colour
    text: str = ""


def sized(pixels: Pixels, least: int, most: int) -> Image.Image:
    """The picture with a longer side from `least` to `most`. Enlarged pixels stay sharp."""
    height, width = pixels.shape[:2]
    scale = min(max(height, width, least), most) / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    method = Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.BICUBIC
    return Image.fromarray(pixels).resize(size, method)


def class_colour(number: int) -> Colour:
    """Hues a golden angle apart."""
    red, green, blue = colorsys.hsv_to_rgb((0.53 + 0.618034 * number) % 1, 0.7, 0.94)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw_boxes(picture: Image.Image, boxes: Iterable[Box], size: int) -> None:
    """Later boxes lie on top, and all tags above all outlines. `size` is the text's."""
    draw, tags = ImageDraw.Draw(picture), []
    for corners, colour, text in boxes:
        if np.isfinite(corners).all():
            limits = np.array(picture.size * 2)
            left, top, right, bottom = np.clip(np.round(corners), 0, limits).astype(int).tolist()
            outline = (left, top, max(left, right - 1), max(top, bottom - 1))
            draw.rectangle(outline, outline=colour, width=max(2, size // 6))
            tags.append(((left, top - line_height(size)), text, colour))
    for corner, text, colour in tags:
        if text:
            draw_tag(picture, corner, text, colour, size)


def draw_masks(picture: Image.Image, masks: Iterable[ArrayLike], colours: Iterable[Colour]) -> None:
    """Tint each mask and trace its edge. A mask is [h, w] of any size, and spans the picture."""
    width = max(1, round(max(picture.size) / 400))
    brush = np.ones((2 * width + 1,) * 2, np.uint8)
    for mask, colour in zip(masks, colours, strict=False):
        pixels = np.ascontiguousarray(mask, np.uint8) * np.uint8(255)
        inside = (cv2.resize(pixels, picture.size) > 127).astype(np.uint8)
        opacity = 255 * inside - 155 * cv2.erode(inside, brush)
        picture.paste(colour, mask=Image.fromarray(opacity))


def draw_keypoints(
    picture: Image.Image,
    points: ArrayLike,
    shown: ArrayLike,
    names: Sequence[str],
    colours: Iterable[Colour],
    edges: Sequence[Sequence[int]] = (),
) -> None:
    """`points` is [n, K, 2] and `shown` [n, K]. A point has its own colour, an edge its object's.

    Points that are named as left are all of one colour, and those named as right of another.
    """
    draw, radius = ImageDraw.Draw(picture), max(2.5, max(picture.size) / 160)
    sides = [next((n for n, s in enumerate(("left", "right")) if s in x.lower()), 2) for x in names]
    inks = [class_colour(1 + n) for n in (sides if 0 in sides else range(len(names)))]
    for own, seen, colour in zip(np.asarray(points), np.asarray(shown), colours, strict=False):
        drawn = seen & np.isfinite(own).all(1)
        for ends in map(list, edges):
            if drawn[ends].all():
                draw.line(own[ends].ravel().tolist(), colour, round(0.7 * radius))
        for at in np.flatnonzero(drawn):
            x, y = own[at].tolist()
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), inks[at], BLACK)


def draw_tag(
    picture: Image.Image, corner: tuple[int, int], text: str, colour: Colour, size: int
) -> None:
    """Text on a patch of `colour`, moved or shortened as far as needed to be seen."""
    pad, height = size // 4, line_height(size)
    text = fitted(text, size, picture.width - 2 * pad)
    width = round(font(size).getlength(text)) + 2 * pad
    left, top = max(0, min(corner[0], picture.width - width)), max(0, corner[1])
    draw = ImageDraw.Draw(picture)
    draw.rectangle((left, top, left + width - 1, top + height - 1), fill=colour)
    ink = BLACK if np.dot(colour, (0.3, 0.59, 0.11)) > 140 else WHITE
    draw.text((left + pad, top + height / 2), text, ink, font(size), anchor="lm")


def fitted(text: str, size: int, width: float) -> str:
    """`text` on one line of at most `width` pixels. What does not fit is cut from its middle."""
    text = shown = plain(text)
    kept = len(text)
    while kept > 0 and (length := font(size).getlength(shown)) > width:
        kept = min(kept - 1, int(kept * max(width, 0) / length) + 1)
        shown = f"{text[: kept // 3]}…{text[len(text) - kept + kept // 3 :]}"
    return shown


def plain(text: str) -> str:
    """On one line, and without the bytes of a file's name that are not text."""
    return " ".join(text.encode(errors="replace").decode().split())


def line_height(size: int) -> int:
    return round(1.3 * size)


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """matplotlib's DejaVu Sans, found without the cost of importing matplotlib."""
    spec = find_spec("matplotlib")
    assert spec is not None
    return ImageFont.truetype(
        Path(str(spec.origin)).with_name("mpl-data") / "fonts/ttf/DejaVuSans.ttf", size
    )
