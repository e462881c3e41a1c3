"""LabelMe's points as keypoints: each one's label is its name, and it belongs to a shape."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.sources.source import Note
from feedline.targets.keypoints import VISIBLE
from feedline.targets.skeleton import COCO_SIGMAS, Skeleton


class Point(NamedTuple):
    name: str
    group: str | None
    x: float
    y: float


def skeleton_of(points: Iterable[Point]) -> Skeleton:
    """In COCO's order if they are COCO's, and otherwise sorted, with 2 before 10."""
    names = {point.name for point in points}
    if names <= COCO_SIGMAS.keys():
        return Skeleton.of(name for name in COCO_SIGMAS if name in names)
    return Skeleton.of(sorted(sorted(names), key=lambda n: re.sub(r"\d+", _padded, n)))


def _padded(number: re.Match[str]) -> str:
    return number[0].zfill(9)


def keypoints_of(
    objects: Sequence[Any],
    points: Iterable[Point],
    skeleton: Skeleton,
    file: str,
    notes: list[Note],
) -> NDArray[np.float64]:
    """[objects, K, 3]. A point goes with its `group_id`, or else with the only box around it."""
    found = np.zeros((len(objects), len(skeleton), 3))
    for name, group, x, y in points:
        owners = [n for n, each in enumerate(objects) if group is not None and each.group == group]
        free = [n for n, each in enumerate(objects) if group is None or each.group is None]
        owners = owners or [n for n in free if len(objects) == 1 or _holds(objects[n].box, x, y)]
        if not owners:
            notes.append(Note("points outside any object left out", file, detail=name))
            continue
        place = owners[0], skeleton.names.index(name)
        if owners[1:] or found[place][2]:
            fault = "fits several objects" if owners[1:] else "comes twice in one object"
            raise FeedlineError(
                f'{file}: the point "{name}" at ({x:g}, {y:g}) {fault}. Give each object and its '
                "points a `group_id` of their own."
            )
        found[place] = x, y, VISIBLE
    return found


def _holds(box: Sequence[float], x: float, y: float) -> bool:
    return box[0] <= x <= box[2] and box[1] <= y <= box[3]
