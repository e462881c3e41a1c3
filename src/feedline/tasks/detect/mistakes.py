"""The images on which a detector does worst, for the report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.sources.layouts.boxes.layout import Truth
from feedline.tasks.common.scored import MISTAKES
from feedline.tasks.detect.coco_metric import Detections

MATCH = 0.5  #: the overlap at which a detection has found a box


def worst_images(
    ids: Sequence[str],
    truths: Sequence[Truth],
    detections: Sequence[Detections],
    classes: Sequence[str],
) -> list[dict[str, Any]]:
    """Those with the most `missed` boxes and `false` detections, and what was detected in them."""
    errors = [_errors(*pair) for pair in zip(truths, detections, strict=True)]
    worst = sorted(range(len(ids)), key=lambda at: -sum(errors[at]))[:MISTAKES]
    return [
        {"id": ids[at], "missed": errors[at][0], "false": errors[at][1]}
        | detections[at].named(classes)
        for at in worst
        if any(errors[at])
    ]


def _errors(truth: Truth, found: Detections) -> tuple[int, int]:
    """By COCO's rule: the best detection chooses first, and a crowd absorbs any number."""
    ours, theirs = found.boxes[:, None], truth.boxes[None]
    sides = np.minimum(ours[..., 2:], theirs[..., 2:]) - np.maximum(ours[..., :2], theirs[..., :2])
    common = sides.clip(0).prod(-1)
    own, other = ((each[..., 2:] - each[..., :2]).prod(-1) for each in (ours, theirs))
    overlaps = common / np.where(truth.crowd, own, own + other - common)
    overlaps[found.labels[:, None] != truth.labels] = 0
    unfound, false = ~truth.crowd, 0
    for row in overlaps:
        if (row[unfound] >= MATCH).any():
            unfound[(row * unfound).argmax()] = False
        elif not (row[truth.crowd] >= MATCH).any():
            false += 1
    return int(unfound.sum()), false
