"""Predicted keypoints, and COCO's object keypoint similarity (OKS) between them and the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.targets.skeleton import Skeleton
from feedline.tasks.detect.coco_metric import Columns, Detections, Measure


@dataclass(frozen=True, eq=False)
class PoseDetections(Detections):
    keypoints: np.ndarray  # [n, K, 3]: x, y and score
    skeleton: Skeleton

    def named(self, classes: Sequence[str]) -> dict[str, Any]:
        points = self.keypoints.astype(float)
        points = np.concatenate([points[..., :2].round(2), points[..., 2:].round(4)], 2)
        return super().named(classes) | {
            "keypoints": points.tolist(),
            "keypoint_names": list(self.skeleton.names),
            "skeleton": [list(edge) for edge in self.skeleton.edges],
        }


class _Keypoints(Measure):
    prefix, kind, most, sizes = "keypoint_", "keypoints", 20, ("medium", "large")
    matches = "keypoints whose similarity (OKS) to the truth is at least a half"

    def ignored(self, truth: Any) -> np.ndarray:
        return truth.crowd | ~_labelled(truth).any(1)

    def overlaps(self, truth: Any, found: PoseDetections) -> np.ndarray:
        """Where no point is labelled, any within a box's length of that box is right."""
        points, labelled = found.keypoints[:, None, :, :2].astype(float), _labelled(truth)
        has_points = labelled.sum(1, keepdims=True) > 0
        starts, ends = truth.boxes[:, None, :2], truth.boxes[:, None, 2:]
        nearest = points.clip(2 * starts - ends, 2 * ends - starts)
        goals = np.where(has_points[..., None], truth.keypoints[..., :2], nearest)
        variances = np.outer(truth.areas + np.spacing(1), np.square(found.skeleton.oks_sigmas) * 4)
        each = np.exp(-np.square(points - goals).sum(3) / (2 * variances))
        counted = labelled | ~has_points
        return (each * counted).sum(2) / counted.sum(1)

    def true_columns(self, truth: Any) -> Columns:
        return {"keypoints": _flat(truth.keypoints), "num_keypoints": _labelled(truth).sum(1)}

    def found_columns(self, found: PoseDetections) -> Columns:
        """To COCO, a detection is as large as the box around its points."""
        extents = np.ptp(found.keypoints[..., :2].astype(float), axis=1)
        return {"keypoints": _flat(found.keypoints), "area": extents.prod(1)}

    def settings(self, detections: Sequence[PoseDetections]) -> dict[str, Any]:
        return {"kpt_oks_sigmas": list(detections[0].skeleton.oks_sigmas)}


KEYPOINTS = _Keypoints()


def _labelled(truth: Any) -> np.ndarray:
    return truth.keypoints[..., 2] > 0


def _flat(keypoints: np.ndarray) -> np.ndarray:
    return keypoints.astype(float).reshape(len(keypoints), 3 * keypoints.shape[1])
