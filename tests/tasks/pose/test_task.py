import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import feedline as fl
from feedline.targets.skeleton import Skeleton
from feedline.targets.truth import PoseTruth
from feedline.tasks.detect.coco_metric import coco_scores
from feedline.tasks.pose.scores import KEYPOINTS, PoseDetections
from feedline.tools.evaluate import evaluate_model
from tests.tasks.rcnn_plans import POINTS, rcnn_keys, write_objects
from tests.training.parts import train


def detections(points, skeleton, label=0):
    count = len(points)
    boxes = np.tile([0.0, 0, 100, 100], (count, 1))
    return PoseDetections(boxes, np.ones(count), np.full(count, label), points, skeleton)


def test_the_similarity_behind_the_mistakes_is_cocos(real_data):
    truth = COCO(real_data / "coco-metric/keypoints-truth.json")
    results = json.loads((real_data / "coco-metric/keypoints.json").read_text())
    theirs = COCOeval(truth, truth.loadRes(results), "keypoints")
    theirs.evaluate()
    for image, true in truth.imgToAnns.items():
        found = sorted(theirs._dts[image, 1], key=lambda each: -each["score"])[:20]
        boxes, areas, points = (
            np.array([x[k] for x in true]) for k in ("bbox", "area", "keypoints")
        )
        boxes[:, 2:] += boxes[:, :2]
        ours = KEYPOINTS.overlaps(
            PoseTruth(boxes, None, None, areas, points.reshape(-1, 17, 3)),
            detections(np.reshape([x["keypoints"] for x in found], (-1, 17, 3)), Skeleton.of(17)),
        )
        np.testing.assert_allclose(ours, theirs.ious[image, 1], atol=1e-9)


@pytest.mark.parametrize(("sigma", "ap50"), [(0.043, 1), (0.042, 0)])
def test_a_point_is_found_within_the_distance_that_its_sigma_allows(sigma, ap50):
    """exp(-10² / (2 × 100² × (2 sigma)²)) is a half at 0.0425. The first class has no object."""
    box, label = np.float32([[0, 0, 100, 100]]), np.array([1])
    truth = PoseTruth(box, label, np.array([False]), np.array([1e4]), np.array([[[50.0, 50, 2]]]))
    found = detections(np.array([[[60.0, 50, 1]]]), Skeleton(("tip",), sigmas=(sigma,)), 1)
    scores = coco_scores([truth], [found], ["nail", "pin"], KEYPOINTS)
    assert list(scores.classes) == ["pin"]
    assert scores.classes["pin"]["keypoint_ap50"] == pytest.approx(ap50)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("pose")
    train(rcnn_keys(write_objects(root / "data", "pose"), "pose"), root / "run")
    return root / "run"


def test_other_data_is_matched_to_the_models_points_by_name(run, tmp_path):
    (file := tmp_path / "model.safetensors").write_bytes((run / "model.safetensors").read_bytes())
    same, turned = (
        evaluate_model(file, data=write_objects(tmp_path / name, "pose", points), workers=0)
        for name, points in (("same", POINTS), ("turned", POINTS[1:] + POINTS[:1]))
    )
    assert turned == same
    other = write_objects(tmp_path / "other", "pose")
    (other / "data.yaml").write_text((other / "data.yaml").read_text().replace("foot", "toe"))
    with pytest.raises(fl.FeedlineError, match='"toe" is not among'):
        evaluate_model(file, data=other, workers=0)


def test_a_model_starts_from_one_with_more_points(run, tmp_path):
    data, model = write_objects(tmp_path / "data", "pose", ["foot"]), run / "model.safetensors"
    train(rcnn_keys(data, "pose", model={"weights": model}, val=[]), tmp_path / "run")
    (found,) = fl.load_model(tmp_path / "run").predict(data / "val/images/0.png", threshold=0)
    assert (found["keypoint_names"], np.shape(found["keypoints"])[1:]) == (["foot"], (1, 3))
