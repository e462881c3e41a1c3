"""COCO's average precision, from arrays. Boxes are xyxy in the original image's pixels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from feedline.errors import FeedlineError
from feedline.sources.layouts.boxes.layout import Truth

RECALLS = np.linspace(0, 1, 101)  # where a curve gives the precision
MOST_DETECTIONS = 100  # of one class in one image


class Detections(NamedTuple):
    """What a model found in one image."""

    boxes: np.ndarray  # [n, 4]
    scores: np.ndarray  # [n]
    labels: np.ndarray  # [n]

    def scoring(self, least: float) -> "Detections":
        return Detections(*(column[self.scores >= least] for column in self))

    def named(self, classes: Sequence[str]) -> dict[str, Any]:
        """As JSON can hold them."""
        return {
            "boxes": self.boxes.astype(float).round(2).tolist(),
            "scores": self.scores.astype(float).round(4).tolist(),
            "labels": [classes[label] for label in _checked(self.labels, classes)],
        }


@dataclass(frozen=True)
class CocoScores:
    """Figures from 0 to 1. Those of a class or size without any true box are left out."""

    figures: dict[str, float]  # ap, ap50, ap75, ap_small, ap_medium, ap_large
    classes: dict[str, dict[str, float]]  # ap, ap50 and the number of true boxes, by class name
    curves: dict[str, list[float]]  # precision at RECALLS and IoU 0.5, by class name


def coco_scores(
    truths: Sequence[Truth], detections: Sequence[Detections], classes: Sequence[str]
) -> CocoScores:
    """Score each image's `detections` against its truth; labels are places in `classes`.

    Equal scores rank in the order given, so give the images in the same order every time.
    """
    if len(truths) != len(detections):
        raise ValueError(f"{len(truths)} images have truth, but {len(detections)} detections")
    if not any(len(truth.boxes) for truth in truths):
        return CocoScores({}, {}, {})
    precision = _precision(truths, detections, classes)
    any_size = precision[..., 0]
    figures = {"ap": any_size, "ap50": any_size[0], "ap75": any_size[5]}
    for place, size in enumerate(("small", "medium", "large"), start=1):
        figures[f"ap_{size}"] = precision[..., place]
    present = {
        name: any_size[..., label]
        for label, name in enumerate(classes)
        if any_size[0, 0, label] >= 0
    }
    counts = Counter(classes[label] for each in truths for label in each.labels[~each.crowd])
    return CocoScores(
        figures=_means(figures),
        classes={
            name: _means({"ap": table, "ap50": table[0]}) | {"boxes": counts[name]}
            for name, table in present.items()
        },
        curves={name: table[0].tolist() for name, table in present.items()},
    )


def _means(tables: Mapping[str, np.ndarray]) -> dict[str, float]:
    defined = {name: table[table >= 0] for name, table in tables.items()}
    return {name: float(values.mean()) for name, values in defined.items() if values.size}


def _precision(
    truths: Sequence[Truth], detections: Sequence[Detections], classes: Sequence[str]
) -> np.ndarray:
    """[IoU 0.5 to 0.95, RECALLS, class, size: any, small, medium, large]; -1 without truth."""
    from faster_coco_eval import COCO, COCOeval_faster

    true = [
        _columns(each.boxes, each.labels, classes)
        | {"area": each.areas.astype(float), "iscrowd": each.crowd.astype(int)}
        for each in truths
    ]
    found = [
        _columns(each.boxes, each.labels, classes) | {"score": each.scores} for each in detections
    ]
    evaluation = COCOeval_faster(
        COCO(_document(true, classes)),
        COCO(_document(found, classes)),
        "bbox",
        print_function=lambda *_: None,
    )
    evaluation.params.maxDets = [MOST_DETECTIONS]
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation.eval["precision"][..., 0]


def _columns(
    boxes: np.ndarray, labels: np.ndarray, classes: Sequence[str]
) -> dict[str, np.ndarray]:
    """The fields that truth and detections share, by COCO's names."""
    xywh = boxes.astype(float).reshape(-1, 4)
    xywh[:, 2:] -= xywh[:, :2]
    return {"bbox": xywh, "area": xywh[:, 2] * xywh[:, 3], "category_id": _checked(labels, classes)}


def _checked(labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    if len(unknown := labels[(labels < 0) | (labels >= len(classes))]):
        raise FeedlineError(
            f"A box has the label {unknown[0]}, but the labels of the {len(classes)} classes run "
            f"from 0 to {len(classes) - 1}. A detector must not count the background as a class."
        )
    return labels.astype(int)


def _document(images: list[dict[str, np.ndarray]], classes: Sequence[str]) -> dict[str, Any]:
    """What a COCO file with these columns for each image would hold."""
    annotations: list[dict[str, Any]] = []
    for image, columns in enumerate(images):
        for row in zip(*(column.tolist() for column in columns.values()), strict=True):
            number = len(annotations) + 1  # the evaluator never matches an annotation with id 0
            annotations.append(dict(zip(columns, row, strict=True), id=number, image_id=image))
    return {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": label, "name": name} for label, name in enumerate(classes)],
        "annotations": annotations,
    }
