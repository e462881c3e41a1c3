"""Predicted masks at their images' original size, and how COCO compares them with the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from feedline.geometry.affine import Affine, Rect, bounds, intersect
from feedline.media.object_masks import Cutout
from feedline.media.outline import code_of
from feedline.targets.original import Original
from feedline.tasks.detect.coco_metric import Columns, Detections, Measure


@dataclass(frozen=True, eq=False)
class MaskDetections(Detections):
    masks: np.ndarray  # [n] of COCO's run-length codes

    def named(self, classes: Sequence[str]) -> dict[str, Any]:
        return super().named(classes) | {"masks": self.masks.tolist()}


class _Masks(Measure):
    prefix, kind = "mask_", "segm"
    matches = "masks that overlap the truth by half"

    def overlaps(self, truth: Any, found: MaskDetections) -> np.ndarray:
        from faster_coco_eval.core.mask import iou

        if not (len(found.masks) and len(truth.masks)):
            return np.zeros((len(found.masks), len(truth.masks)))
        return np.array(iou(list(found.masks), list(truth.masks), truth.crowd.astype(int).tolist()))

    def true_columns(self, truth: Any) -> Columns:
        return {"segmentation": np.array(truth.masks, object)}

    def found_columns(self, found: MaskDetections) -> Columns:
        from faster_coco_eval.core.mask import area

        return {
            "segmentation": found.masks,
            "area": np.array([area(x) for x in found.masks], float),
        }


MASKS = _Masks()


def original_mask(chances: NDArray[np.float32], rect: Rect, original: Original) -> dict[str, Any]:
    """The code of a mask whose `chances`, [h, w], span `rect` of the canvas."""
    x0, y0, x1, y1 = intersect(original.matrix.inverse().hull(rect), bounds(original.size))
    if x1 <= x0 or y1 <= y0:
        return code_of(None, original.size)
    left, top = floor(x0), floor(y0)
    to_canvas = Affine.shift(left + 0.5, top + 0.5).then(original.matrix)
    # OpenCV puts a pixel's centre at its index.
    to_cell = to_canvas.then(Affine.crop(rect, chances.shape)).then(Affine.shift(-0.5, -0.5))
    window, flags = (ceil(x1) - left, ceil(y1) - top), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    inside = cv2.warpAffine(chances, np.reshape(to_cell, (2, 3)), window, flags=flags) > 0.5
    return code_of(Cutout.of(inside, left, top), original.size)
