"""Drawing a predicted class, or predicted objects, on a picture."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any
from zlib import crc32

import numpy as np
from PIL import Image

from feedline.report.drawing import (
    Box,
    Colour,
    class_colour,
    draw_boxes,
    draw_keypoints,
    draw_masks,
    draw_tag,
    line_height,
)

LEAST_POINT_SCORE = 0.2  #: a predicted keypoint that scores less is not drawn


def annotate(picture: Image.Image, prediction: Mapping[str, Any], classes: Sequence[str]) -> None:
    """The colours of the model's `classes` are far apart, and those of `feedline show`."""

    def caption(name: Any, score: float | None) -> str:
        """A task of the user's own may give either alone."""
        text = "" if name is None else str(name)
        return text if score is None else f"{text} {score:.0%}"

    size = _text_size(picture)
    if "boxes" in prediction:
        found = zip_longest(*(prediction.get(key, ()) for key in ("boxes", "labels", "scores")))
        boxes = [
            Box(corners, _colour(name, classes), caption(name, score))
            for corners, name, score in sorted(found, key=lambda each: each[2] or 0)
        ]
        has_points = "keypoints" in prediction  # which a tag would hide, as a mask would the tag
        if not has_points:
            draw_parts(picture, prediction, classes)
        draw_boxes(picture, boxes, size)
        if has_points:
            draw_parts(picture, prediction, classes)
    elif "label" in prediction:
        name, score = prediction["label"], prediction.get("score")
        draw_tag(picture, (0, 0), caption(name, score), _colour(name, classes), size * 3 // 2)


def draw_parts(
    picture: Image.Image, prediction: Mapping[str, Any], classes: Sequence[str], scale: float = 1
) -> None:
    """The objects' masks and keypoints, if they have any, on their image at this `scale`."""
    from faster_coco_eval.core.mask import decode

    colours = [_colour(name, classes) for name in prediction.get("labels", ())]
    masks = prediction.get("masks", ())
    if all(isinstance(each, Mapping) for each in masks):  # a task of the user's may mean others
        draw_masks(picture, map(decode, masks[::-1]), colours[::-1])
    if names := prediction.get("keypoint_names"):
        points = np.reshape(prediction["keypoints"], (-1, len(names), 3))
        shown = points[..., 2] >= LEAST_POINT_SCORE
        edges = prediction.get("skeleton", ())
        draw_keypoints(picture, scale * points[..., :2], shown, names, colours, edges)


def draw_lines(picture: Image.Image, lines: Mapping[str, str], classes: Sequence[str]) -> None:
    """A tag for each class in `lines`, one under another, as far as they fit."""
    size = _text_size(picture)
    tops = range(0, picture.height - line_height(size) + 1, line_height(size))
    for top, (name, text) in zip(tops, lines.items(), strict=False):
        draw_tag(picture, (0, top), text, class_colour(classes.index(name)), size)


def _colour(name: Any, classes: Sequence[str]) -> Colour:
    return class_colour(classes.index(name) if name in classes else crc32(ascii(name).encode()))


def _text_size(picture: Image.Image) -> int:
    return max(11, round(max(picture.size) / 48))
