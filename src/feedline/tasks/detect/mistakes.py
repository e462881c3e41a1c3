"""The images on which a detector does worst, for the report."""

from collections.abc import Sequence
from typing import Any

from feedline.targets.truth import Truth
from feedline.tasks.common.scored import MISTAKES
from feedline.tasks.detect.coco_metric import BOXES, Detections, Measure

MATCH = 0.5  #: the overlap at which a detection has found an object


def worst_images(
    ids: Sequence[str],
    truths: Sequence[Truth],
    detections: Sequence[Detections],
    classes: Sequence[str],
    measure: Measure = BOXES,
) -> list[dict[str, Any]]:
    """Those with the most `missed` objects and `false` detections, and what was found in them."""
    errors = [_errors(*pair, measure) for pair in zip(truths, detections, strict=True)]
    worst = sorted(range(len(ids)), key=lambda at: -sum(errors[at]))[:MISTAKES]
    return [
        {"id": ids[at], "missed": errors[at][0], "false": errors[at][1]}
        | detections[at].named(classes)
        for at in worst
        if any(errors[at])
    ]


def _errors(truth: Truth, found: Detections, measure: Measure) -> tuple[int, int]:
    """By COCO's rule: the best detection chooses first, and a crowd absorbs any number."""
    overlaps, ignored = measure.overlaps(truth, found), measure.ignored(truth)
    overlaps[found.labels[:, None] != truth.labels] = 0
    unfound, false = ~ignored, 0
    for row in overlaps:
        if (row[unfound] >= MATCH).any():
            unfound[(row * unfound).argmax()] = False
        elif not (row[ignored] >= MATCH).any():
            false += 1
    return int(unfound.sum()), false
