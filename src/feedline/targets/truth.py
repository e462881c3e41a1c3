"""All of an image's objects as its file gives them, for evaluation."""

from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

#: The share of its box that an object without an outline is taken to fill, as COCO's people do.
FILLED = 0.53


class Truth(NamedTuple):
    boxes: NDArray[np.float32]  #: [n, 4], xyxy in pixels of the upright image
    labels: NDArray[np.int64]  #: [n]
    crowd: NDArray[np.bool_]  #: [n], regions to ignore: crowds and `difficult` boxes
    areas: NDArray[np.float64]  #: [n], the file's where it has one, and otherwise the box's


class MaskTruth(NamedTuple):
    boxes: NDArray[np.float32]
    labels: NDArray[np.int64]
    crowd: NDArray[np.bool_]
    areas: NDArray[np.float64]  #: the file's, or else the mask's
    masks: list[dict[str, Any]]  #: COCO's run-length codes, at the size of the upright image


class PoseTruth(NamedTuple):
    boxes: NDArray[np.float32]
    labels: NDArray[np.int64]
    crowd: NDArray[np.bool_]
    areas: NDArray[np.float64]  #: the file's, or else the outline's, or else `FILLED` of the box's
    keypoints: NDArray[np.float64]  #: [n, K, 3]: x, y and visibility


T = TypeVar("T", bound=Any)


def renumbered(truth: T, numbers: NDArray[np.int64]) -> T:
    """With class `n` as `numbers[n]`, and without the objects for which that is -1."""
    labels = numbers[truth.labels]
    kept = labels >= 0
    return truth._make(
        list(compress(column, kept)) if isinstance(column, list) else column[kept]
        for column in truth._replace(labels=labels)
    )


def box_areas(boxes: NDArray[np.float32]) -> NDArray[np.float64]:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1, dtype=np.float64)
