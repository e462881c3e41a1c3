import json

import numpy as np
import pytest

from feedline.errors import FeedlineError
from feedline.targets.truth import Truth
from feedline.tasks.detect.coco_metric import RECALLS, Detections, coco_scores

LEFT, RIGHT = [0, 0, 10, 10], [50, 0, 60, 10]
CLASSES = ["cat", "dog"]


def truth(boxes=(), labels=(), crowd=None, area=100):
    crowd = np.zeros(len(boxes), bool) if crowd is None else np.array(crowd)
    return Truth(np.array(boxes), np.array(labels), crowd, np.full(len(boxes), area))


def found(boxes=(), scores=(), labels=()):
    return Detections(np.array(boxes), np.array(scores), np.array(labels))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_sample_results_of_coco_give_their_known_figures(real_data, dtype, capfd, caplog):
    document = json.loads((real_data / "coco-metric/truth.json").read_text())
    results = json.loads((real_data / "coco-metric/detections.json").read_text())
    label = {each["id"]: place for place, each in enumerate(document["categories"])}

    def columns(entries, image, *keys):
        own = [entry for entry in entries if entry["image_id"] == image]
        boxes = np.array([entry["bbox"] for entry in own]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        labels = np.array([label[entry["category_id"]] for entry in own])
        return boxes.astype(dtype), labels, *(np.array([e[key] for e in own]) for key in keys)

    truths, detections = [], []
    for image in sorted(each["id"] for each in document["images"]):
        truths.append(Truth(*columns(document["annotations"], image, "iscrowd", "area")))
        boxes, labels, scores = columns(results, image, "score")
        detections.append(Detections(boxes, scores, labels))

    scores = coco_scores(truths, detections, [each["name"] for each in document["categories"]])

    assert {name: round(value, 6) for name, value in scores.figures.items()} == {
        "ap": 0.504581,
        "ap50": 0.696973,
        "ap75": 0.572982,
        "ap_small": 0.585626,
        "ap_medium": 0.519400,
        "ap_large": 0.501398,
    }
    for name in ("ap", "ap50"):
        by_class = [figures[name] for figures in scores.classes.values()]
        assert np.mean(by_class) == pytest.approx(scores.figures[name])
    assert capfd.readouterr() == ("", "")
    assert not caplog.records


def test_the_very_first_box_can_be_found_and_absent_sizes_and_classes_are_left_out():
    scores = coco_scores([truth([LEFT], [0])], [found([LEFT, RIGHT], [0.9, 0.8], [0, 1])], CLASSES)
    assert scores.figures == pytest.approx({"ap": 1, "ap50": 1, "ap75": 1, "ap_small": 1})
    assert list(scores.classes) == list(scores.curves) == ["cat"]


def test_a_curve_gives_the_precision_at_each_recall():
    truths = [truth([LEFT, RIGHT], [1, 1]), truth()]
    detections = [found([LEFT, RIGHT], [0.9, 0.7], [1, 1]), found([LEFT], [0.8], [1])]
    curve = coco_scores(truths, detections, CLASSES).curves["dog"]
    assert curve == pytest.approx(np.where(RECALLS <= 0.5, 1, 2 / 3))


def test_a_detection_in_a_crowd_is_not_wrong():
    truths = [truth([LEFT, [40, 0, 90, 50]], [0, 0], crowd=[False, True])]
    scores = coco_scores(truths, [found([RIGHT, LEFT], [0.9, 0.5], [0, 0])], CLASSES)
    assert scores.figures["ap"] == pytest.approx(1)


def test_no_detections_score_zero_in_the_size_that_the_area_gives():
    scores = coco_scores([truth([LEFT], [1], area=10_000)], [found()], CLASSES)
    assert scores.figures == {"ap": 0, "ap50": 0, "ap75": 0, "ap_large": 0}
    assert scores.classes == {"dog": {"ap": 0, "ap50": 0, "boxes": 1}}


@pytest.mark.parametrize("truths", [[], [truth()], [truth([LEFT], [0], crowd=[True])]])
def test_without_truth_nothing_is_defined(truths):
    scores = coco_scores(truths, [found([LEFT], [0.9], [0])] * len(truths), CLASSES)
    assert (scores.figures, scores.classes, scores.curves) == ({}, {}, {})


def test_a_label_beyond_the_classes_is_an_error():
    with pytest.raises(FeedlineError, match=r"label 2.*from 0 to 1"):
        coco_scores([truth([LEFT], [0])], [found([LEFT], [0.9], [2])], CLASSES)
