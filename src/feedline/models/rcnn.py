"""torchvision's Mask R-CNN and Keypoint R-CNN: as published, or on any backbone of timm's."""

import inspect
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from torch import Tensor, nn

from feedline.errors import FeedlineError, first_line, suggest
from feedline.models.heads import set_head
from feedline.models.provider import DEFAULTS, Provided, Provider, Request
from feedline.models.timm_models import OFFLINE, require_known, require_sizes
from feedline.models.torchvision_models import (
    PREFIX,
    WithoutBackground,
    build_published,
    detector_head,
    offers,
    refuse_reserved,
)
from feedline.plan.messages import at

STRIDES = (4, 8, 16, 32)  #: of the features that a pyramid is built on
_LEVELS = [str(level) for level in range(len(STRIDES))]  # as torchvision's heads call them


class _Shape(BaseModel):
    """The `args` that shape a model on a timm backbone. The others go to torchvision's class."""

    model_config = ConfigDict(extra="allow")

    backbone: str = "resnet50"
    channels: PositiveInt = 256  #: of the pyramid; the box head has four times as many
    #: The channels of each convolution that finds masks or keypoints; by default torchvision's.
    head: Annotated[list[PositiveInt], Field(min_length=1)] | None = None
    smallest_anchor: PositiveInt = 32  #: pixels; each further level's is twice as large
    skeleton: dict[str, Any] | None = None  #: the data's, with the `names` of its keypoints


class _Pyramid(nn.Module):
    def __init__(self, body: Any, channels: int) -> None:
        from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelMaxPool

        super().__init__()
        self.body, self.out_channels = body, channels
        self._places = [body.feature_info.reduction().index(stride) for stride in STRIDES]
        widths = [body.feature_info.channels()[place] for place in self._places]
        self.fpn = FeaturePyramidNetwork(widths, channels, LastLevelMaxPool(), nn.BatchNorm2d)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        features = self.body(images)
        return self.fpn({n: features[at] for n, at in zip(_LEVELS, self._places, strict=True)})


def _build(kind: str, request: Request) -> Provided:
    name, args = request.name.removeprefix(PREFIX), request.args
    _require_known_args(kind, args)
    if name == kind or (name == f"{kind}_resnet50_fpn" and "backbone" in args):
        return _on_timm(kind, request)
    for key in sorted(args.keys() & _Shape.model_fields.keys() - {"skeleton"}):
        raise FeedlineError(f"`{key}` shapes {PREFIX}{kind}, and does not apply to {name}.")
    return build_published("detection", request, kind)


def _require_known_args(kind: str, args: dict[str, Any]) -> None:
    """torchvision's classes take any argument, and ignore those that they do not know."""
    refuse_reserved(args)
    known = {*inspect.signature(_class_of(kind)).parameters, *_Shape.model_fields}
    known = known - {"kwargs", "min_size", "max_size"} | {"frozen_norm_eps"}
    for key in sorted(args.keys() - known):
        raise FeedlineError(f'{kind} takes no arg "{key}"; {suggest(key, sorted(known), "args")}')


def _class_of(kind: str) -> Any:
    from torchvision.models.detection import KeypointRCNN, MaskRCNN

    return MaskRCNN if kind == "maskrcnn" else KeypointRCNN


def _on_timm(kind: str, request: Request) -> Provided:
    with at("args"):
        shape = _Shape(**request.args)
    body = _backbone(shape.backbone, request.download)
    published = body.pretrained_cfg
    settings = {"image_mean": published["mean"], "image_std": published["std"]}
    settings |= _heads(kind, shape, request.classes + 1) | (shape.model_extra or {})
    pyramid = _Pyramid(body, shape.channels)
    padded = [(height + -height % 32, width + -width % 32) for height, width in request.sizes]
    require_sizes(pyramid, shape.backbone, padded)
    model = WithoutBackground(_class_of(kind)(pyramid, **settings))
    layers = (".box_predictor.", ".mask_fcn_logits.")
    head = [name for name in model.state_dict() if any(layer in name for layer in layers)]
    set_head(model, detector_head(model, head))
    vars(model)["backbone_patterns"] = ["net.backbone.body"]
    vars(model)[DEFAULTS] = _defaults(is_trained=request.pretrained or request.has_weights)
    return model, request.args, {}


def _backbone(name: str, download: bool) -> Any:
    import timm

    require_known(name)
    try:
        body: Any = timm.create_model(name, pretrained=download, features_only=True)
    except Exception as error:  # the hub's client raises errors of many kinds
        reason = f"{first_line(error)}{OFFLINE if download else ''}"
        raise FeedlineError(f"timm could not build {name} as a backbone: {reason}") from error
    strides = body.feature_info.reduction()
    if not set(STRIDES) <= set(strides) or getattr(body, "output_fmt", "NCHW") != "NCHW":
        raise FeedlineError(
            f"{name} cannot be a `backbone`, which must give features as [batch, channels, height, "
            f"width] at the strides {list(STRIDES)}, as ResNets, ConvNeXts and EfficientNets do."
        )
    return body


def _heads(kind: str, shape: _Shape, classes: int) -> dict[str, nn.Module]:
    """`classes` counts the background."""
    from torchvision.models.detection import anchor_utils, faster_rcnn, keypoint_rcnn, mask_rcnn

    channels, sizes = shape.channels, [(shape.smallest_anchor << n,) for n in range(5)]
    heads = {
        "rpn_anchor_generator": anchor_utils.AnchorGenerator(sizes, [(0.5, 1.0, 2.0)] * len(sizes)),
        "box_head": faster_rcnn.TwoMLPHead(channels * 7 * 7, 4 * channels),
        "box_predictor": faster_rcnn.FastRCNNPredictor(4 * channels, classes),
    }
    if kind == "maskrcnn":
        widths = shape.head or [channels] * 4
        return heads | {
            "mask_head": mask_rcnn.MaskRCNNHeads(channels, widths, 1),
            "mask_predictor": mask_rcnn.MaskRCNNPredictor(widths[-1], widths[-1], classes),
        }
    widths = shape.head or [2 * channels] * 8
    points = len(shape.skeleton["names"]) if shape.skeleton else 17
    return heads | {
        "keypoint_head": keypoint_rcnn.KeypointRCNNHeads(channels, widths),
        "keypoint_predictor": keypoint_rcnn.KeypointRCNNPredictor(widths[-1], points),
    }


def _defaults(is_trained: bool) -> dict[str, Any]:
    """The pyramid and the heads start from random weights, and need the higher rate."""
    optimizer = {"name": "adamw", "lr": 1e-3, "weight_decay": 0.05, "decay_biases": False}
    return {
        "optimizer": optimizer | ({"lr_scale": {"backbone": 0.3}} if is_trained else {}),
        "schedule": {"name": "cosine", "warmup_steps": 30, "warmup_power": 1, "floor": 0},
        "clip_grad": 5.0,
        "ema": 0,
    }


def _provider(kind: str) -> Provider:
    return Provider(f"{PREFIX}{kind}, {PREFIX}{kind}_resnet50_fpn", offers, partial(_build, kind))


MASK_RCNNS, KEYPOINT_RCNNS = _provider("maskrcnn"), _provider("keypointrcnn")
