"""The published files are stood in for by random weights of their layout."""

import pytest
import timm
import torch
from torchvision import models
from torchvision.models._api import WeightsEnum

from feedline.errors import FeedlineError
from feedline.models.build import build_model
from feedline.models.roi_outputs import _peaking_at_score
from feedline.plan.training import ModelKeys
from tests.models.tiny import built
from tests.tasks.rcnn_plans import TINY

FEW = {"rpn_post_nms_top_n_test": 3, "box_score_thresh": 0.0}


def published(monkeypatch, name, classes):
    torch.manual_seed(1)
    weights = models.get_model(name, weights_backbone=None, num_classes=classes).state_dict()
    for key in weights:
        if key.endswith("bn3.weight"):  # or the features grow with every block
            weights[key].fill_(0.1)
    monkeypatch.setattr(WeightsEnum, "get_state_dict", lambda *_, **__: dict(weights))
    return models.get_model(name, weights="DEFAULT", min_size=64, max_size=64, **FEW).eval()


@torch.no_grad()
def test_mask_rcnn_keeps_each_classs_mask_layer_by_name(monkeypatch):
    theirs, features = published(monkeypatch, "maskrcnn_resnet50_fpn", 91), torch.rand(1, 256, 3, 3)
    keys = {"name": "torchvision/maskrcnn_resnet50_fpn", "pretrained": True}
    ours = built("instances", ["car", "person"], **keys).net.roi_heads.mask_predictor(features)
    torch.testing.assert_close(ours, theirs.roi_heads.mask_predictor(features)[:, [0, 3, 1]])


@torch.no_grad()
def test_keypoint_rcnn_finds_the_points_that_it_was_published_to_find(monkeypatch):
    theirs, images = published(monkeypatch, "keypointrcnn_resnet50_fpn", 2), [torch.rand(3, 64, 64)]
    keys = {"name": "torchvision/keypointrcnn_resnet50_fpn", "pretrained": True}
    (found,), (wanted,) = built("pose", ["person"], **keys, args=FEW).eval()(images), theirs(images)
    assert len(wanted["boxes"])
    torch.testing.assert_close(
        found["keypoints"][..., :2], wanted["keypoints"][..., :2], atol=1e-3, rtol=0
    )
    fewer = built("pose", ["tube"], **keys, args={"skeleton": {"names": ["head", "tail"]}})
    assert fewer.net.roi_heads.keypoint_predictor.out_channels == 2


def test_a_points_score_is_the_share_of_its_heatmap_near_the_peak():
    chances = torch.full((1, 1, 56, 56), 1e-12)
    chances[0, 0, [10, 13, 14], 20] = torch.tensor([0.5, 0.2, 0.3])
    moved = _peaking_at_score(torch.nn.Identity().eval(), (), chances.log() + 7)
    assert (moved.argmax(), moved.max().exp()) == (chances.argmax(), pytest.approx(0.7))


@pytest.mark.parametrize("name", ["maskrcnn", "maskrcnn_resnet50_fpn"])
def test_a_pretrained_backbone_is_timms_and_is_built_again_without_it(monkeypatch, name):
    create, asked = timm.create_model, []

    def noting(name, pretrained, **args):
        asked.append((name, pretrained))
        return create(name, **args)

    monkeypatch.setattr(timm, "create_model", noting)
    keys = ModelKeys(name=f"torchvision/{name}", pretrained=True, args=TINY)
    model, again = (build_model(keys, "instances", 2, download=x).model for x in (True, False))
    assert asked == [("test_resnet", True), ("test_resnet", False)]
    again.load_state_dict(model.state_dict())


@pytest.mark.parametrize(
    ("task", "name", "args", "message"),
    [
        ("instances", "keypointrcnn", {}, 'no model "keypointrcnn" for this task'),
        ("pose", "keypoint_rcnn", {}, 'did you mean "keypointrcnn"'),
        ("instances", "maskrcnn", {"backbone": "resnet19"}, 'timm has no model "resnet19"'),
        ("instances", "maskrcnn", {"backbone": "test_vit"}, "cannot be a `backbone`"),
        ("instances", "maskrcnn", {"bakbone": "resnet18"}, 'did you mean "backbone"'),
        ("instances", "maskrcnn", {"head": []}, "head"),
        ("instances", "maskrcnn_resnet50_fpn", {"channels": 64}, "shapes torchvision/maskrcnn,"),
        ("pose", "keypointrcnn", {"num_keypoints": 3}, "feedline sets it"),
    ],
)
def test_wrong_names_and_args_are_refused(task, name, args, message):
    with pytest.raises(FeedlineError, match=message):
        built(task, 2, name=f"torchvision/{name}", args=args)
