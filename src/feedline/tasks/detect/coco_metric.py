"""COCO's average precision, from arrays. Boxes are xyxy in the original image's pixels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from feedline.errors import FeedlineError
from feedline.targets.truth import Truth

RECALLS = np.linspace(0, 1, 101)  # where a curve gives the precision

Columns = dict[str, np.ndarray]  #: the fields of one image's annotations, by COCO's names


@dataclass(frozen=True, eq=False)
class Detections:
    """What a model found in one image. Each array has a row for each object."""

    boxes: np.ndarray  # [n, 4]
    scores: np.ndarray  # [n]
    labels: np.ndarray  # [n]

    def scoring(self, least: float) -> Self:
        columns = ((name, x) for name, x in vars(self).items() if isinstance(x, np.ndarray))
        return replace(self, **{name: column[self.scores >= least] for name, column in columns})

    def named(self, classes: Sequence[str]) -> dict[str, Any]:
        """As JSON can hold them."""
        return {
            "boxes": self.boxes.astype(float).round(2).tolist(),
            "scores": self.scores.astype(float).round(4).tolist(),
            "labels": [classes[label] for label in _checked(self.labels, classes)],
        }


class Measure:
    """What COCO compares of a detection and a true object: here, their boxes."""

    prefix: ClassVar[str] = ""  #: of its figures' names
    kind: ClassVar[Any] = "bbox"  #: as the evaluator calls it
    most: ClassVar[int] = 100  #: detections of one class in one image
    sizes: ClassVar[Sequence[str]] = ("small", "medium", "large")
    #: What counts as found on a curve of precision and recall, for the report.
    matches: ClassVar[str] = "boxes that overlap the truth by half"

    @property
    def figure_names(self) -> tuple[str, ...]:
        names = ("ap", "ap50", "ap75", *(f"ap_{size}" for size in self.sizes), "ap/")
        return tuple(self.prefix + name for name in names)

    def ignored(self, truth: Any) -> np.ndarray:
        """bool [n]: the objects that it is neither right nor wrong to find."""
        return truth.crowd

    def overlaps(self, truth: Any, found: Any) -> np.ndarray:
        """[found, true], from 0 to 1. With a crowd, it is the share that lies within."""
        ours, theirs = found.boxes[:, None], truth.boxes[None]
        ends = np.minimum(ours[..., 2:], theirs[..., 2:])
        common = (ends - np.maximum(ours[..., :2], theirs[..., :2])).clip(0).prod(-1)
        own, other = ((each[..., 2:] - each[..., :2]).prod(-1) for each in (ours, theirs))
        return common / np.where(truth.crowd, own, own + other - common)

    def true_columns(self, truth: Any) -> Columns:
        """Those that it needs besides the boxes'."""
        return {}

    def found_columns(self, found: Any) -> Columns:
        return {}

    def settings(self, detections: Sequence[Any]) -> dict[str, Any]:
        """The evaluator's further arguments."""
        return {}


BOXES = Measure()


@dataclass(frozen=True)
class CocoScores:
    """Figures from 0 to 1, under the measure's prefix. A class or size without truth has none."""

    figures: dict[str, float]  # ap, ap50, ap75, ap_small, ap_medium, ap_large
    classes: dict[str, dict[str, float]]  # ap50, ap and the number of true boxes, by class name
    curves: dict[str, list[float]]  # precision at RECALLS and IoU 0.5, by class name


def coco_scores(
    truths: Sequence[Truth],
    detections: Sequence[Detections],
    classes: Sequence[str],
    measure: Measure = BOXES,
) -> CocoScores:
    """Score each image's `detections` against its truth; labels are places in `classes`.

    Equal scores rank in the order given, so give the images in the same order every time.
    """
    if len(truths) != len(detections):
        raise ValueError(f"{len(truths)} images have truth, but {len(detections)} detections")
    if not any(len(truth.boxes) for truth in truths):
        return CocoScores({}, {}, {})
    precision, ap = _precision(truths, detections, classes, measure), f"{measure.prefix}ap"
    any_size = precision[..., 0]
    figures = {ap: any_size, f"{ap}50": any_size[0], f"{ap}75": any_size[5]}
    for place, size in enumerate(measure.sizes, start=1):
        figures[f"{ap}_{size}"] = precision[..., place]
    present = {
        name: any_size[..., label]
        for label, name in enumerate(classes)
        if any_size[0, 0, label] >= 0
    }
    counts = Counter(classes[n] for each in truths for n in each.labels[~measure.ignored(each)])
    return CocoScores(
        figures=_means(figures),
        classes={
            name: {"boxes": counts[name]} | _means({f"{ap}50": table[0], ap: table})
            for name, table in present.items()
        },
        curves={name: table[0].tolist() for name, table in present.items()},
    )


def _means(tables: Mapping[str, np.ndarray]) -> dict[str, float]:
    defined = {name: table[table >= 0] for name, table in tables.items()}
    return {name: float(values.mean()) for name, values in defined.items() if values.size}


def _precision(
    truths: Sequence[Truth],
    detections: Sequence[Detections],
    classes: Sequence[str],
    measure: Measure,
) -> np.ndarray:
    """[IoU 0.5 to 0.95, RECALLS, class, size: any, then the measure's]; -1 without truth."""
    from faster_coco_eval import COCO, COCOeval_faster

    true = [
        _columns(each.boxes, each.labels, classes)
        | {"area": each.areas.astype(float), "iscrowd": each.crowd.astype(int)}
        | measure.true_columns(each)
        for each in truths
    ]
    found = [
        _columns(each.boxes, each.labels, classes)
        | {"score": each.scores}
        | measure.found_columns(each)
        for each in detections
    ]
    evaluation = COCOeval_faster(
        COCO(_document(true, classes)),
        COCO(_document(found, classes)),
        measure.kind,
        print_function=lambda *_: None,
        **measure.settings(detections),
    )
    evaluation.params.maxDets = [measure.most]
    evaluation.params.catIds = list(range(len(classes)))  # keypoints would drop the absent ones
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation.eval["precision"][..., 0]


def _columns(boxes: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> Columns:
    """The fields that truth and detections share."""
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


def _document(images: list[Columns], classes: Sequence[str]) -> dict[str, Any]:
    """What a COCO file with these columns for each image would hold."""
    annotations: list[dict[str, Any]] = []
    for image, columns in enumerate(images):
        for row in zip(*(column.tolist() for column in columns.values()), strict=True):
            number = len(annotations) + 1  # the evaluator never matches an annotation with id 0
            annotations.append(dict(zip(columns, row, strict=True), id=number, image_id=image))
    return {
        # Only polygons would need the size.
        "images": [{"id": image, "height": 0, "width": 0} for image in range(len(images))],
        "categories": [{"id": label, "name": name} for label, name in enumerate(classes)],
        "annotations": annotations,
    }
