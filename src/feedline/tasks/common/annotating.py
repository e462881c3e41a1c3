"""Drawing a predicted class, or predicted boxes, on a picture."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any
from zlib import crc32

from PIL import Image

from feedline.report.drawing import Box, Colour, class_colour, draw_boxes, draw_tag, line_height


def annotate(picture: Image.Image, prediction: Mapping[str, Any], classes: Sequence[str]) -> None:
    """The colours of the model's `classes` are far apart, and those of `feedline show`."""

    def colour(name: Any) -> Colour:
        return class_colour(classes.index(name) if name in classes else crc32(ascii(name).encode()))

    def caption(name: Any, score: float | None) -> str:
        """A task of the user's own may give either alone."""
        text = "" if name is None else str(name)
        return text if score is None else f"{text} {score:.0%}"

    size = _text_size(picture)
    if "boxes" in prediction:
        found = zip_longest(*(prediction.get(key, ()) for key in ("boxes", "labels", "scores")))
        boxes = [
            Box(corners, colour(name), caption(name, score))
            for corners, name, score in sorted(found, key=lambda each: each[2] or 0)
        ]
        draw_boxes(picture, boxes, size)
    elif "label" in prediction:
        name, score = prediction["label"], prediction.get("score")
        draw_tag(picture, (0, 0), caption(name, score), colour(name), size * 3 // 2)


def draw_lines(picture: Image.Image, lines: Mapping[str, str], classes: Sequence[str]) -> None:
    """A tag for each class in `lines`, one under another, as far as they fit."""
    size = _text_size(picture)
    tops = range(0, picture.height - line_height(size) + 1, line_height(size))
    for top, (name, text) in zip(tops, lines.items(), strict=False):
        draw_tag(picture, (0, top), text, class_colour(classes.index(name)), size)


def _text_size(picture: Image.Image) -> int:
    return max(11, round(max(picture.size) / 48))
