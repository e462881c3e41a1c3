import pytest
import torch
from torch import nn
from torchvision.models.detection import FCOS, FasterRCNN, RetinaNet
from torchvision.models.detection.anchor_utils import AnchorGenerator

from feedline.models.torchvision_models import WithoutBackground
from tests.models.tiny import built, model_keys


def detector(kind):
    """Its last layers are 0, so its boxes are its anchors, whatever the features' precision."""
    backbone = nn.Conv2d(3, 32, 1, stride=(32, 224))
    backbone.out_channels = 32
    anchors = AnchorGenerator(((22,),), ((1.0,),))
    if kind is FasterRCNN:
        net = kind(backbone, 2, rpn_anchor_generator=anchors)
        last = [net.rpn.head, net.roi_heads.box_predictor]
    else:
        net = kind(backbone, 2, anchor_generator=anchors)
        last = [net.head]
    for name, parameter in (each for part in last for each in part.named_parameters()):
        nn.init.constant_(parameter, 0.5 * (kind is FCOS and name.endswith("bbox_reg.bias")))
    return WithoutBackground(net).eval()


@pytest.mark.parametrize("kind", [FasterRCNN, RetinaNet, FCOS])
@torch.no_grad()
def test_boxes_far_from_the_corner_are_not_rounded_under_autocast(kind):
    model, images = detector(kind), [torch.zeros(3, 32, 896)]
    with torch.autocast("cpu", torch.bfloat16):
        (found,) = model(images)
    wanted = [[max(0, x - 11), 0, x + 11, 11] for x in (0, 224, 448, 672)]
    assert sorted(found["boxes"].tolist()) == wanted


@torch.no_grad()
def test_detr_takes_the_sigmoid_of_its_boxes_in_float32():
    model, logits = built("detect", 1, **model_keys("detr")).eval(), torch.tensor([1.0, 1, -2, -2])
    last = model.net.bbox_predictor.layers[-1]
    last.load_state_dict({"weight": torch.zeros_like(last.weight), "bias": logits})
    with torch.autocast("cpu", torch.bfloat16):
        boxes, _, _ = model(torch.zeros(1, 3, 64, 64))
    centre, side = (64 * logits.sigmoid()).split(2)
    torch.testing.assert_close(boxes[0, 0], torch.cat([centre - side / 2, centre + side / 2]))
