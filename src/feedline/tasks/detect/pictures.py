"""Drawing a sample's boxes, and a detector's mistakes."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from feedline.media.image import Pixels
from feedline.report.drawing import BLACK, WHITE, Box, class_colour, draw_boxes, sized
from feedline.targets.instances import Instances
from feedline.tasks.common.annotating import draw_parts

MOST_TAGS = 12  #: among more boxes than this, only the largest of each class is named


def draw_sample(picture: Image.Image, batch: Any, at: int, classes: Sequence[str]) -> str:
    corners = (batch.boxes[at] * (picture.width / batch.images.shape[-1])).tolist()
    labels = batch.labels[at].tolist()
    boxes = [Box(c, class_colour(n), classes[n]) for c, n in zip(corners, labels, strict=True)]
    draw_boxes(picture, named_sparingly(boxes), 11)
    counts = Counter(labels).most_common()
    return ", ".join(f"{n} × {classes[label]}" for label, n in counts) or "no boxes"


def draw_mistake(
    image: Pixels,
    add_truth: Callable[..., None],
    mistake: Mapping[str, Any],
    classes: Sequence[str],
    side: int,
) -> tuple[Image.Image, str]:
    """`add_truth(picture, scale=…)` draws what the image really has."""
    picture = sized(image, side, side)
    scale = picture.width / image.shape[1]
    found = zip(mistake["boxes"], mistake["scores"], mistake["labels"], strict=True)
    boxes = [
        Box([scale * c for c in corners], class_colour(classes.index(name)), f"{name} {score:.0%}")
        for corners, score, name in found
    ]
    if has_points := "keypoints" in mistake:  # which tags must not hide
        draw_boxes(picture, named_sparingly(boxes, 3), 11)
    draw_parts(picture, mistake, classes, scale)
    add_truth(picture, scale=scale)
    if not has_points:
        draw_boxes(picture, named_sparingly(boxes), 14)
    return picture, f"{mistake['missed']} missed, {mistake['false']} false"


def draw_truth(picture: Image.Image, truth: Instances, scale: float) -> None:
    draw = ImageDraw.Draw(picture)
    for corners in scale * truth.boxes:
        draw.rectangle(np.add(corners, (-1, -1, 1, 1)).tolist(), outline=BLACK, width=3)
        draw.rectangle(corners.tolist(), outline=WHITE)


def named_sparingly(boxes: Sequence[Box], most: int = MOST_TAGS) -> list[Box]:
    """The boxes, largest first, without the tags that would hide a crowded picture."""

    def area(box: Box) -> float:
        left, top, right, bottom = box.corners
        return (right - left) * (bottom - top)

    ordered = sorted(boxes, key=area, reverse=True)
    largest = {box.colour: box for box in reversed(ordered)}
    return [
        box if len(boxes) <= most or box is largest[box.colour] else box._replace(text="")
        for box in ordered
    ]
