"""Each sample of a batch as a picture with a caption. The batch's fields decide what is drawn."""

import copy
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from PIL import Image

from feedline.errors import FeedlineError
from feedline.loader.building.builder import LocalBuffer
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.media.picture import MediaStore
from feedline.order.stream import Draw
from feedline.report.drawing import Box, class_colour, draw_boxes, sized
from feedline.tasks.common.strips import clip_strip, views_strip

MOST_TAGS = 12  #: among more boxes than this, only the largest of each class is named


class Card(NamedTuple):
    picture: Image.Image
    label: str
    id: str


def make_aside(builder: PlanBatchBuilder, step: int, draws: Sequence[Draw]) -> Any:
    """A batch of `draws`, made without touching the cache or reporting bad records."""
    aside = copy.copy(builder)
    aside.store = MediaStore()
    made = aside.make(step, draws, LocalBuffer())
    if made.batch is None:
        raise FeedlineError(f"No record of this batch can be decoded: {made.bad[0].message}")
    return made.batch


def cards(batch: Any, classes: Sequence[str], most: int) -> list[Card]:
    """No image or frame is drawn longer than `most` pixels."""
    if hasattr(batch, "c2w"):
        draw = _views
    elif hasattr(batch, "masks"):
        draw = _clip
    else:
        draw = _boxes if hasattr(batch, "boxes") else _labels
    return [Card(*draw(batch, at, classes, most), id_) for at, id_ in enumerate(batch.ids)]


def named_sparingly(boxes: Sequence[Box]) -> list[Box]:
    """The boxes, largest first, without the tags that would hide a crowded picture."""

    def area(box: Box) -> float:
        left, top, right, bottom = box.corners
        return (right - left) * (bottom - top)

    ordered = sorted(boxes, key=area, reverse=True)
    largest = {box.colour: box for box in reversed(ordered)}
    return [
        box if len(boxes) <= MOST_TAGS or box is largest[box.colour] else box._replace(text="")
        for box in ordered
    ]


def _labels(batch: Any, at: int, classes: Sequence[str], most: int) -> tuple[Image.Image, str]:
    picture = sized(batch.images[at].movedim(0, -1).numpy(), min(most, 192), min(most, 320))
    if batch.targets.ndim == 1:
        return picture, classes[batch.labels[at]]
    shares = sorted(zip(batch.targets[at].tolist(), classes, strict=True), reverse=True)
    return picture, " + ".join(
        name if share > 0.995 else f"{share:.0%} {name}" for share, name in shares if share >= 0.005
    )


def _boxes(batch: Any, at: int, classes: Sequence[str], most: int) -> tuple[Image.Image, str]:
    picture = sized(batch.images[at].movedim(0, -1).numpy(), min(most, 288), most)
    corners = (batch.boxes[at] * (picture.width / batch.images.shape[-1])).tolist()
    labels = batch.labels[at].tolist()
    boxes = [Box(c, class_colour(n), classes[n]) for c, n in zip(corners, labels, strict=True)]
    draw_boxes(picture, named_sparingly(boxes), 11)
    counts = Counter(labels).most_common()
    return picture, ", ".join(f"{n} × {classes[label]}" for label, n in counts) or "no boxes"


def _clip(batch: Any, at: int, classes: Sequence[str], most: int) -> tuple[Image.Image, str]:
    label = f"{batch.images.shape[1]} frames, {batch.masks[at].float().mean():.0%} in holes"
    return clip_strip(batch, at, most), label


def _views(batch: Any, at: int, classes: Sequence[str], most: int) -> tuple[Image.Image, str]:
    label = f"{batch.images.shape[1]} views: {batch.inputs} given, the rest to be predicted"
    return views_strip(batch, at, most), label
