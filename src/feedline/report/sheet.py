"""Cards laid out on one picture, under a title."""

import re
from collections.abc import Sequence
from math import log
from typing import NamedTuple

from PIL import Image, ImageDraw

from feedline.report.cards import Card
from feedline.report.drawing import PAPER, Colour, fitted, font, line_height, plain

MARGIN, GAP, HEADING = 16, 10, 52
INK, FAINT = (24, 28, 36), (96, 104, 118)
NARROWEST = 480  #: room for the heading
STRIP = 640  #: wider cards go under one another
CAPTION_LINES = 3  #: at most, for a label or an id
SAMPLES = 64  #: on a sheet, unless more are asked for


class Text(NamedTuple):
    words: str
    size: int
    colour: Colour


def sheet(cards: Sequence[Card], title: str, subtitle: str) -> Image.Image:
    width, tallest = map(max, zip(*(card.picture.size for card in cards), strict=True))
    captions = [
        _wrapped(Text(card.label, 13, INK), width) + _wrapped(Text(card.id, 11, FAINT), width)
        for card in cards
    ]
    height = tallest + 3 + max(sum(line_height(line.size) for line in each) for each in captions)
    columns = 1 if width > STRIP else _columns(len(cards), width / height)
    rows = -(-len(cards) // columns)
    inside = max(columns * (width + GAP) - GAP, NARROWEST)
    size = (inside + 2 * MARGIN, HEADING + rows * (height + GAP) - GAP + 2 * MARGIN)
    picture = Image.new("RGB", size, PAPER)

    def write(x: int, y: int, lines: Sequence[Text], room: int) -> None:
        for words, size, colour in lines:
            ImageDraw.Draw(picture).text((x, y), fitted(words, size, room), colour, font(size))
            y += line_height(size)

    write(MARGIN, MARGIN - 2, [Text(title, 18, INK), Text(subtitle, 13, FAINT)], inside)
    for number, (card, caption) in enumerate(zip(cards, captions, strict=True)):
        row, column = divmod(number, columns)
        x, y = MARGIN + column * (width + GAP), MARGIN + HEADING + row * (height + GAP)
        picture.paste(card.picture, (x, y))
        write(x, y + card.picture.height + 3, caption, width)
    return picture


def _wrapped(text: Text, width: int) -> list[Text]:
    """Broken between words and folders. The last line takes whatever is left."""
    lines = [""]
    for piece in re.findall(r"\d+% \S+ ?|[^ /]*[ /]?", plain(text.words)):
        too_long = font(text.size).getlength((lines[-1] + piece).rstrip()) > width
        if too_long and piece and lines[-1] and len(lines) < CAPTION_LINES:
            lines.append("")
        lines[-1] += piece
    return [text._replace(words=line) for line in lines]


def _columns(count: int, aspect: float) -> int:
    """For a sheet shaped like a screen, with few empty places."""

    def awkwardness(columns: int) -> float:
        rows = -(-count // columns)
        return abs(log(columns * aspect / rows / 1.4)) + 4 * (columns * rows - count) / count

    return min(range(1, count + 1), key=awkwardness)
