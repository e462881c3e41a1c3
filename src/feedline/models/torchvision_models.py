"""Classifiers, detectors and segmenters from torchvision, as it publishes them."""

import importlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from feedline.errors import FeedlineError, first_line, listing, suggest
from feedline.models.defaults import set_defaults
from feedline.models.heads import (
    Head,
    all_but_head,
    head_of,
    names_with_class_rows,
    set_head,
    with_rows_by_name,
)
from feedline.models.precise_boxes import keep_boxes_precise
from feedline.models.provider import Provided, Provider, Request
from feedline.models.roi_outputs import keypoint_weights, use_own_outputs, with_own_outputs
from feedline.models.timm_models import require_sizes

PREFIX = "torchvision/"

#: What torchvision builds differently for its published weights. No weight shows it.
_PRETRAINED_ARGS: dict[str, dict[str, Any]] = {
    "googlenet": {"transform_input": True},
    "inception_v3": {"transform_input": True},
    "fasterrcnn_resnet50_fpn": {"frozen_norm_eps": 0.0},
    "maskrcnn_resnet50_fpn": {"frozen_norm_eps": 0.0},
    "keypointrcnn_resnet50_fpn": {"frozen_norm_eps": 0.0},
    "retinanet_resnet50_fpn": {"frozen_norm_eps": 0.0},
    "fcos_resnet50_fpn": {"frozen_norm_eps": 1e-5},
    "fasterrcnn_mobilenet_v3_large_fpn": {"frozen_norm_eps": 1e-5},
    "fasterrcnn_mobilenet_v3_large_320_fpn": {"frozen_norm_eps": 1e-5},
}
_RESERVED = {
    *("weights", "weights_backbone", "num_classes", "num_keypoints", "aux_logits", "aux_loss")
}
_BACKBONES = ("net.backbone.body", "net.backbone", "backbone")  # `body` is under a feature pyramid


class WithoutBackground(nn.Module):
    """The detector `net`, with labels that count from 0."""

    mean, std = (0, 0, 0), (1, 1, 1)  # it normalises for itself

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net
        if net.transform.fixed_size is None:  # SSD's anchors are made for one size
            net.transform.resize = _unchanged
        use_own_outputs(net)
        keep_boxes_precise(net)

    def forward(self, images: list[Tensor], targets: list[dict[str, Tensor]] | None = None) -> Any:
        if targets is not None:
            return self.net(images, [each | {"labels": each["labels"] + 1} for each in targets])
        found = (
            with_own_outputs(each) | {"labels": each["labels"] - 1} for each in self.net(images)
        )
        # RetinaNet and FCOS can answer with the background.
        return [{key: rows[each["labels"] >= 0] for key, rows in each.items()} for each in found]


def _unchanged(image: Tensor, target: Any) -> tuple[Tensor, Any]:
    return image, target


def build_published(family: str, request: Request, kind: str = "") -> Provided:
    """`family` is a package of torchvision.models. `kind` begins the names of a task's R-CNNs."""
    name, published = find_published(family, request.name, kind)
    args, is_detector = request.args, family == "detection"
    refuse_reserved(args)
    implied = dict(_PRETRAINED_ARGS.get(name, {})) if request.pretrained else {}
    if name.startswith("vit_") and request.pretrained:
        implied["image_size"] = published.meta["min_size"][0]
    if request.pretrained and not is_detector:
        transforms = published.transforms()
        implied |= {"mean": list(transforms.mean), "std": list(transforms.std)}
    implied = {key: value for key, value in implied.items() if key not in args}
    build = partial(_untrained, family, name, args | implied)
    model = build(request.classes)
    if family:
        head = names_with_class_rows(build)
    else:  # some classifiers cannot be built without memory, but all end in their head
        head = [key for key, _ in model.named_parameters()][-2:]
    set_head(model, detector_head(model, head) if is_detector else Head(head))
    parts = (part for part in _BACKBONES if part in dict(model.named_modules()))
    vars(model)["backbone_patterns"] = all_but_head(model, next(parts, ""))
    if request.download:
        load_published(model, name, published, request)
    set_defaults(model, request, detector=is_detector)
    if not is_detector:
        require_sizes(model, request.name, request.sizes)
    return model, args, implied


def refuse_reserved(args: dict[str, Any]) -> None:
    for key in args.keys() & _RESERVED:
        raise FeedlineError(f"leave `{key}` out of `args`; feedline sets it.")


def detector_head(model: nn.Module, names: Sequence[str]) -> Head:
    """`names` are those of the weights with rows for each class."""
    unscored = [name for name in names if ".bbox_pred." in name or ".mask_predictor." in name]
    return Head(names, "first", unscored, keypoint_weights(model))


def find_published(family: str, given: str, kind: str = "") -> tuple[str, Any]:
    """The architecture and the published weights that `NAME` or `NAME.WEIGHTS` stands for."""
    from torchvision.models import get_model_weights, list_models

    name, _, tag = given.removeprefix(PREFIX).partition(".")
    module = importlib.import_module(f"torchvision.models.{family}".rstrip("."))
    known = list_models(module, f"{kind}*", None if kind else ["maskrcnn*", "keypointrcnn*"])
    known += [kind] if kind else []  # to be suggested; that one is built on a timm backbone
    if name not in known:
        raise FeedlineError(
            f'torchvision has no model "{name}" for this task; {suggest(name, known, "models")}'
        )
    choices = get_model_weights(name).__members__
    if (tag := tag.upper() or "DEFAULT") not in choices:
        raise FeedlineError(f'{name} has no weights "{tag}"; {suggest(tag, choices, "weights")}')
    return name, choices[tag]


def _untrained(family: str, name: str, args: dict[str, Any], classes: int) -> nn.Module:
    from timm.layers import freeze_batch_norm_2d
    from torchvision.models import get_model
    from torchvision.ops import FrozenBatchNorm2d

    settings = dict(args)
    eps = settings.pop("frozen_norm_eps", None)
    own = {
        key: settings.pop(key) for key in ("mean", "std") if family != "detection" and key in args
    }
    if family:
        settings["weights_backbone"] = None
    if name.startswith("keypointrcnn") and "skeleton" in settings:
        settings["num_keypoints"] = len(settings.pop("skeleton")["names"])
    if name in ("googlenet", "inception_v3"):  # which would answer with several outputs
        settings = {"aux_logits": False, "init_weights": True} | settings
    try:
        net: Any = get_model(name, num_classes=classes + (family == "detection"), **settings)
    except (TypeError, ValueError) as error:
        raise FeedlineError(f"{name} does not take the args {listing(args)} ({error}).") from error
    vars(net).update(own)
    if eps is not None:
        for norm in freeze_batch_norm_2d(net.backbone).modules():
            if isinstance(norm, FrozenBatchNorm2d):
                norm.eps = eps
    return WithoutBackground(net) if family == "detection" else net


def load_published(model: nn.Module, name: str, published: Any, request: Request) -> None:
    from torchvision.models import get_model

    try:  # through a model, since only its layers know the older names in some files
        weights = get_model(name, weights=published, progress=False).state_dict()
    except Exception as error:  # of the network, or of a file that arrived damaged
        folder = Path(torch.hub.get_dir()) / "checkpoints"
        raise FeedlineError(
            f"Could not get {published.url} ({first_line(error)}). Fetch it some other way and put "
            f"it in {folder}, or train from scratch with `--set model.pretrained=false`."
        ) from error
    old = published.meta["categories"]
    if isinstance(model, WithoutBackground):
        old, weights = old[1:], {f"net.{key}": value for key, value in weights.items()}
    weights, own = with_rows_by_name(model, weights, old, request.class_names), model.state_dict()
    fitting = {n: value for n, value in weights.items() if n in own and value.shape == own[n].shape}
    head, counters = head_of(model), (name for name in own if name.endswith("batches_tracked"))
    spared = {*head.names, *head.others, *counters}
    if misfits := [name for name in own if name not in fitting and name not in spared]:
        raise FeedlineError(
            f"with these `args`, the weights of {request.name} do not fit: {listing(misfits, 3)}."
        )
    model.load_state_dict(own | fitting)


def offers(name: str) -> bool:
    return name.startswith(PREFIX)


def _provider(family: str) -> Provider:
    return Provider(f"{PREFIX}NAME", offers, partial(build_published, family))


CLASSIFIERS, DETECTORS, SEGMENTERS = map(_provider, ("", "detection", "segmentation"))
