"""The published files are stood in for by random weights of their layout."""

import pytest
import torch
from torchvision import models
from torchvision.models._api import WeightsEnum

import feedline as fl
from feedline.errors import FeedlineError
from feedline.models.build import build_model
from feedline.plan.training import ModelKeys
from tests.models.tiny import built
from tests.training.parts import detect_keys, train, write_boxes

RCNN = "fasterrcnn_mobilenet_v3_large_320_fpn"


@pytest.fixture
def publish(monkeypatch):
    def published(name, **args):
        """The model that torchvision itself builds for these weights."""
        torch.manual_seed(1)
        weights = models.get_model(name, **args).state_dict()
        for key in weights:
            if key.endswith("running_var"):  # or the signal fades, and all logits are alike
                weights[key].uniform_(0.1, 0.5)
        monkeypatch.setattr(WeightsEnum, "get_state_dict", lambda *_, **__: dict(weights))
        return models.get_model(name, weights="DEFAULT").eval()

    return published


def test_a_classifier_keeps_imagenets_rows_by_name(publish):
    theirs, images = publish("squeezenet1_1"), torch.rand(2, 3, 64, 64)
    model = built(
        "classify", ["goldfish", "tench"], name="torchvision/squeezenet1_1", pretrained=True
    )
    torch.testing.assert_close(model.eval()(images), theirs(images)[:, [1, 0]])
    assert model.backbone_patterns == ["features"]


def test_a_segmenter_keeps_vocs_rows_by_name(publish):
    name, images = "lraspp_mobilenet_v3_large", torch.rand(1, 3, 64, 64)
    theirs = publish(name, weights_backbone=None)
    model = built("segment", ["cat", "background"], name=f"torchvision/{name}", pretrained=True)
    torch.testing.assert_close(model.eval()(images)["out"], theirs(images)["out"][:, [8, 0]])


def test_faster_rcnn_keeps_the_background_and_each_classs_scores_and_boxes(publish):
    theirs, features = publish(RCNN, weights_backbone=None, num_classes=91), torch.rand(2, 1024)
    keys = ModelKeys(name=f"torchvision/{RCNN}", pretrained=True)
    model, _, args = build_model(keys, "detect", ["car", "person"])
    scores, boxes = model.net.roi_heads.box_predictor(features)
    all_scores, all_boxes = theirs.roi_heads.box_predictor(features)
    torch.testing.assert_close(scores, all_scores[:, [0, 3, 1]])
    torch.testing.assert_close(boxes, all_boxes.view(2, 91, 4)[:, [0, 3, 1]].flatten(1))
    again, images = built("detect", 2, name=keys.name, args=args), torch.rand(1, 3, 64, 64)
    again.load_state_dict(model.state_dict())
    torch.testing.assert_close(again.net.backbone(images), theirs.backbone(images))
    assert again.backbone_patterns == ["net.backbone.body"]


def test_ssdlite_keeps_the_rows_of_every_anchor(publish):
    name, features = "ssdlite320_mobilenet_v3_large", [torch.rand(1, 672, 2, 2)]
    theirs = publish(name, weights_backbone=None, num_classes=91)
    model = built("detect", ["car", "person"], name=f"torchvision/{name}", pretrained=True).eval()
    ours, all_scores = (each.head.classification_head(features) for each in (model.net, theirs))
    torch.testing.assert_close(ours, all_scores[..., [0, 3, 1]])


def test_a_detector_trains_from_a_plan_and_counts_labels_from_0(tmp_path):
    args = {"box_batch_size_per_image": 16, "rpn_post_nms_top_n_test": 10, "box_score_thresh": 0}
    model = {"name": f"torchvision/{RCNN}", "args": args | {"rpn_score_thresh": 0}}
    train(detect_keys(write_boxes(tmp_path / "data"), model=model), tmp_path / "run")
    (found,) = fl.load_model(tmp_path / "run", device="cpu").module([torch.rand(3, 64, 64)])
    assert set(found["labels"].tolist()) == {0, 1}


def test_a_failed_download_says_where_to_put_the_file(monkeypatch):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(WeightsEnum, "get_state_dict", offline)
    with pytest.raises(FeedlineError, match=r"squeezenet1_1-\w+\.pth.*put it in .*checkpoints"):
        built("classify", 2, name="torchvision/squeezenet1_1", pretrained=True)


@pytest.mark.parametrize(
    ("task", "name", "message"),
    [
        ("classify", "resnet-18", 'did you mean "resnet18"'),
        ("detect", "resnet18", "for this task"),
        ("classify", "resnet18.imagenet", "IMAGENET1K_V1"),
    ],
)
def test_wrong_names_are_refused(task, name, message):
    with pytest.raises(FeedlineError, match=message):
        built(task, 2, name=f"torchvision/{name}")
