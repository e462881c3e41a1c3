"""Laying frames out as a film strip."""

from collections.abc import Sequence

from PIL import Image

from feedline.media.image import Pixels
from feedline.report.drawing import PAPER, WHITE, Colour, draw_tag, sized

ACROSS = 8  #: frames; a longer strip is wrapped
GAP, TEXT = 3, 11

Row = list[Image.Image]


def titled_row(frames: Sequence[Pixels], most: int, text: str) -> Row:
    return [titled(frame, most, "" if at else text) for at, frame in enumerate(frames)]


def titled(frame: Pixels, most: int, text: str, colour: Colour = WHITE) -> Image.Image:
    picture = sized(frame, min(most, 176), min(most, 256))
    if text:
        draw_tag(picture, (0, 0), text, colour, TEXT)
    return picture


def strip_of(rows: Sequence[Row]) -> Image.Image:
    """The rows under one another, the first being the longest."""
    count = len(rows[0])
    across = -(-count // -(-count // ACROSS))
    lines = [row[at : at + across] for at in range(0, count, across) for row in rows if row[at:]]
    width, height = (side + GAP for side in rows[0][0].size)
    strip = Image.new("RGB", (across * width - GAP, len(lines) * height - GAP), PAPER)
    for y, line in enumerate(lines):
        for x, tile in enumerate(line):
            strip.paste(tile, (x * width, y * height))
    return strip
