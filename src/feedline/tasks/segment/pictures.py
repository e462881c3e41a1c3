"""Drawing masks over their pictures."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from feedline.media.class_mask import IGNORE
from feedline.media.image import Pixels
from feedline.report.drawing import PAPER, class_colour, draw_tag, line_height, sized
from feedline.tasks.segment.scores import class_shares, from_thumbnail

OPACITY, GAP = 0.45, 3
BACKGROUND = "background"  #: a class of this name is not tinted
MOST_TAGS, LEAST_SHARE = 8, 0.005  #: of the classes that are named on a picture

_COLOURS = np.array([class_colour(number) for number in range(256)], np.uint8)


def overlay(picture: Image.Image, mask: NDArray[np.uint8], classes: Sequence[str]) -> str:
    """Tint each class, edge it and name it in a corner. Gives the classes' shares, as a caption."""
    shares = class_shares(mask, classes)
    mask = np.asarray(Image.fromarray(mask).resize(picture.size, Image.Resampling.NEAREST))
    pixels, colours, kernel = np.array(picture), _COLOURS[mask], np.ones((3, 3), np.uint8)
    tinted = cv2.addWeighted(pixels, 1 - OPACITY, colours, OPACITY, 0)
    edges = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, kernel) > 0
    tinted[edges] = colours[edges]
    left_plain = [IGNORE, *(n for n, name in enumerate(classes) if name == BACKGROUND)]
    picture.paste(Image.fromarray(np.where(np.isin(mask, left_plain)[..., None], pixels, tinted)))
    size = max(11, round(max(picture.size) / 56))
    named = [name for name, share in shares.items() if share >= LEAST_SHARE][:MOST_TAGS]
    for row, name in enumerate(each for each in named if each != BACKGROUND):
        colour = class_colour(classes.index(name))
        draw_tag(picture, (0, row * line_height(size)), name, colour, size)
    parts = [f"{shares[name]:.0%} {name}" for name in named]
    if (ignored := 1 - sum(shares.values())) >= LEAST_SHARE:
        parts.append(f"{ignored:.0%} ignored")
    return ", ".join(parts)


def draw_mistake(
    image: Pixels,
    truth: NDArray[np.uint8],
    mistake: Mapping[str, Any],
    classes: Sequence[str],
    side: int,
) -> tuple[Image.Image, str]:
    plain = sized(image, side, side)
    both = Image.new("RGB", (plain.width, 2 * plain.height + GAP), PAPER)
    for row, mask in enumerate((truth, from_thumbnail(mistake["mask"]))):
        overlay(picture := plain.copy(), mask, classes)
        both.paste(picture, (0, row * (plain.height + GAP)))
    return both, f"{mistake['wrong']:.0%} of the pixels are wrong"
