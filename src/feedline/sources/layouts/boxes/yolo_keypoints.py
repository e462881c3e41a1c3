"""The keypoints that follow the box in a YOLO row, as data.yaml describes them."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.sources.indexing.index import Watch
from feedline.sources.indexing.packed import class_name
from feedline.sources.layouts.boxes.yolo_config import MAX_FRACTION, Config, read_yaml
from feedline.targets.keypoints import VISIBLE, checked_points
from feedline.targets.skeleton import Skeleton

MAX_POINTS = 10_000


class YoloPoints:
    def __init__(self, config: Config, watch: Watch) -> None:
        if not config.keypoints:
            raise FeedlineError(
                f"{config.origin} does not say that its rows have keypoints. If they do, write "
                "`kpt_shape: [POINTS, 3]` in data.yaml, with 2 if a point has no visibility."
            )
        watch(config.origin)
        content = read_yaml(config.origin)
        try:
            self._shape = count, _ = _shape(content["kpt_shape"])
            flip = content.get("flip_idx") or None
            own = {
                label: Skeleton.of(names, flip=flip)
                for label, names in _names(content.get("kpt_names"), count).items()
            }
            self.skeleton = reduce(Skeleton.joined, own.values(), Skeleton())
            self.skeleton = self.skeleton or Skeleton.of(count, flip=flip)
        except (ValueError, FeedlineError) as error:
            raise FeedlineError(f"{config.origin}: {str(error).rstrip('.')}.") from None
        self._places = {label: self.skeleton.places_of(each) for label, each in own.items()}

    def of(self, label: int, numbers: list[float]) -> NDArray[np.float64] | None:
        """[K, 3] in fractions, from what follows a box. A `ValueError` says what is wrong."""
        count, width = self._shape
        if not numbers:
            return None
        if len(numbers) != count * width:
            raise ValueError(
                f"the row has {len(numbers) + 5} numbers, but with `kpt_shape: [{count}, {width}]` "
                f"it needs {count * width + 5}: a class, a box and the points"
            )
        given = np.reshape(numbers, (count, width))
        if width == 2:  # a point that is missing is written as 0 0, or as -1 -1
            given = np.column_stack([given, VISIBLE * ((given >= 0).all(1) & given.any(1))])
        given = checked_points(given)
        for value in given[:, :2][abs(given[:, :2]) > MAX_FRACTION][:1]:
            raise ValueError(
                f"the keypoint at {value:g} is not a fraction of the image; "
                "divide pixel coordinates by the image's width and height"
            )
        if len(self.skeleton) > count and str(label) not in self._places:
            raise ValueError(f"`kpt_names` does not name the points of class {label}")
        points = np.zeros((len(self.skeleton), 3))
        points[self._places.get(str(label), slice(None))] = given
        return points


def _shape(written: Any) -> tuple[int, int]:
    match written:
        case [int(count), 2 | 3 as width] if 0 < count <= MAX_POINTS:
            return count, int(width)
    raise ValueError(f"`kpt_shape` is {written}, but must be [points, 2] or [points, 3]")


def _names(written: Any, count: int) -> dict[str, list[str]]:
    """By class number. One list serves all classes."""
    by_class = written if isinstance(written, dict) else {"": written} if written else {}
    if not all(isinstance(names, list) and len(names) == count for names in by_class.values()):
        raise ValueError(f"`kpt_names` must give each class a list of {count} names")
    return {str(label).strip(): list(map(class_name, names)) for label, names in by_class.items()}
