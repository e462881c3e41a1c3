"""The keypoints in a COCO file, where each category names its own."""

from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.sources.indexing.packed import class_name
from feedline.sources.layouts.boxes.coco_json import entries_of, id_key
from feedline.targets.keypoints import checked_points
from feedline.targets.skeleton import Skeleton


class CocoPoints:
    """`skeleton` has the points of all the categories, joined by name."""

    def __init__(self, categories: list[Any], annotations: list[Any], file: Path) -> None:
        lengths: dict[str, int] = {}
        with entries_of(annotations, "annotations", file) as each:
            for entry in each:
                if entry.get("keypoints"):
                    lengths.setdefault(id_key(entry["category_id"]), len(entry["keypoints"]))
        with entries_of(categories, "categories", file) as each:
            own = {id_key(e["id"]): _skeleton(e, lengths.get(id_key(e["id"]), 0)) for e in each}
        try:
            self.skeleton = reduce(Skeleton.joined, own.values(), Skeleton())
        except FeedlineError as error:
            raise FeedlineError(f"{file}: its categories cannot be joined. {error}") from None
        self._places = {id_: self.skeleton.places_of(each) for id_, each in own.items()}

    def of(self, annotation: dict[str, Any]) -> NDArray[np.float64] | None:
        """[K, 3]. A `ValueError` says what is wrong."""
        if not (written := annotation.get("keypoints")):
            return None
        given, places = np.array(written, float), self._places[id_key(annotation["category_id"])]
        if given.size != 3 * len(places):
            raise ValueError(
                f'its "keypoints" are {given.size} numbers, but its category has {len(places)} '
                "points, each of which needs x, y and a visibility"
            )
        points = np.zeros((len(self.skeleton), 3))
        points[places] = checked_points(given.reshape(-1, 3))
        return points


def _skeleton(category: dict[str, Any], numbers: int) -> Skeleton:
    """`numbers` is the length of an annotation's "keypoints"."""
    names = category.get("keypoints") or []
    if not isinstance(names, list):
        raise ValueError('its "keypoints" must be a list of names')
    count = len(names) or -(-numbers // 3)
    edges = [(int(one), int(other)) for one, other in category.get("skeleton") or []]
    first = 0 if any(0 in edge for edge in edges) else 1  # COCO counts from 1, some tools from 0
    # The links are only drawn, so one to a point that is not there does no harm.
    links = [
        (a - first, b - first) for a, b in edges if first <= min(a, b) <= max(a, b) < count + first
    ]
    return Skeleton.of(list(map(class_name, names)) or count, links)
