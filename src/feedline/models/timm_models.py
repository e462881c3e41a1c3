"""Classifiers from timm."""

import difflib
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from feedline.errors import FeedlineError, first_line, listing
from feedline.geometry.affine import Size
from feedline.models.heads import Head, head_of, matching_rows, set_head, with_rows_by_name
from feedline.models.provider import Provided, Provider, Request

OFFLINE = (
    " Without a network, give a file as `weights:`, or train from scratch with "
    "`--set model.pretrained=false`."
)

#: What timm builds differently with `pretrained=True`, by architecture. No weight shows it.
PRETRAINED_ARGS: dict[str, dict[str, Any]] = {"fbnetc_100": {"bn_eps": 1e-3}}


def _build(request: Request) -> Provided:
    name, classes, args, sizes, pretrained, download, has_weights, *_ = request
    args = size_arguments(name, sizes, args, resizable=not has_weights) | args
    model = build_timm(name, classes, download, args)
    implied = pretrained_arguments(model, args) if pretrained else {}
    if implied and not download:
        model = build_timm(name, classes, False, args | implied)
    set_head(model, Head(_classifier_names(model)))
    if download:
        _keep_published_rows(model, request, args)
    require_sizes(model, name, sizes)
    return model, args, implied


def _classifier_names(model: Any) -> list[str]:
    found = model.get_classifier() if hasattr(model, "get_classifier") else ()
    layers = found if isinstance(found, tuple) else (found,)  # a distilled model has two
    named = (name for name, layer in model.named_modules() if any(layer is it for it in layers))
    prefixes = tuple(f"{name}." for name in named)
    return [name for name, _ in model.named_parameters() if name.startswith(prefixes)]


def _keep_published_rows(model: nn.Module, request: Request, args: dict[str, Any]) -> None:
    """timm drops the head when the number of classes differs, so it is loaded once more."""
    old, new = _published_classes(model), request.class_names
    if all(row is None for row in matching_rows(old, new)):
        return
    weights = build_timm(request.name, len(old), True, args).state_dict()
    weights, own = with_rows_by_name(model, weights, old, new), model.state_dict()
    fitting = (name for name in head_of(model).names if weights[name].shape == own[name].shape)
    model.load_state_dict({name: weights[name] for name in fitting}, strict=False)


def _published_classes(model: nn.Module) -> list[str]:
    """ImageNet's names are lists of synonyms, to which this adds the WordNet id."""
    from timm.data import ImageNetInfo, infer_imagenet_subset

    published = getattr(model, "pretrained_cfg", None) or {}
    if names := published.get("label_names"):
        return list(names)
    if not (subset := infer_imagenet_subset(published)):
        return []
    info = ImageNetInfo(subset)
    return [f"{info.label_name_to_description(id_)}, {id_}" for id_ in info.label_names()]


TIMM = Provider("timm's", None, _build)


def build_timm(name: str, classes: int, pretrained: bool, args: dict[str, Any]) -> nn.Module:
    import timm

    require_known(name)
    one_size = f"{name} takes only one size; give it to all stages and `val_size`."
    try:
        model = timm.create_model(name, pretrained=pretrained, num_classes=classes, **args)
    except TypeError as error:
        if "dynamic_img_size" in str(error):
            raise FeedlineError(one_size) from error
        raise FeedlineError(f"{name} does not take the args {listing(args)} ({error}).") from error
    except Exception as error:  # the hub's client raises errors of many kinds
        cure = OFFLINE if pretrained else ""
        reason = first_line(error)
        raise FeedlineError(f"timm could not build {name}: {reason}{cure}") from error
    fixed = getattr(model, "pretrained_cfg", {}).get("fixed_input_size")
    if fixed and args.get("dynamic_img_size") and not getattr(model, "dynamic_img_size", False):
        raise FeedlineError(one_size)  # some models take any argument, and ignore it
    return model


def require_known(name: str) -> None:
    import timm

    if ":" not in name and not timm.is_model(name):
        near = difflib.get_close_matches(name.lower(), timm.list_models(), n=3)
        hint = f"did you mean {' or '.join(near)}?" if near else "timm.list_models() lists them."
        raise FeedlineError(f'timm has no model "{name}"; {hint}')


def pretrained_arguments(model: nn.Module, args: dict[str, Any]) -> dict[str, Any]:
    """What timm adds to `args` when it builds this model with its published weights."""
    added = PRETRAINED_ARGS.get(getattr(model, "pretrained_cfg", {}).get("architecture", ""), {})
    return {key: value for key, value in added.items() if args.get(key) is None}


def published_input(name: str) -> tuple[int, float]:
    """The side of the pictures that its weights were made for, and the share kept by their crop."""
    import timm

    published = timm.get_pretrained_cfg(name)
    assert published is not None
    return min(published.input_size[1:]), min(published.crop_pct, 1.0)


def require_sizes(model: nn.Module, name: str, sizes: Sequence[Size]) -> None:
    """Try each size now, since a later stage's would otherwise fail hours into the run."""
    model.eval()
    for size in sorted(set(sizes)):
        try:
            with torch.no_grad():
                model(torch.zeros(1, 3, *size))
        except (RuntimeError, AssertionError, ValueError) as error:
            published = getattr(model, "pretrained_cfg", {}).get("input_size")
            cure = f" It was published for {list(published[1:])}." if published else ""
            reason = first_line(error)
            raise FeedlineError(
                f"{name} cannot take RGB images of size {list(size)} ({reason}).{cure}"
            ) from error
    model.train()


def size_arguments(
    name: str, sizes: Sequence[Size], args: dict[str, Any], resizable: bool
) -> dict[str, Any]:
    """What a model that is built for one size, such as a ViT, needs to take these `sizes`.

    It is `resizable` unless a file of weights has settled the size it is built for.
    """
    import timm

    known = ":" not in name and timm.is_model(name)
    tagged = name in timm.list_pretrained()  # tags of one model may differ in size
    published = (
        timm.get_pretrained_cfg(name if tagged else name.partition(".")[0]) if known else None
    )
    if not (published and published.fixed_input_size):
        return {}
    own = args.get("img_size", published.input_size[1:])
    if set(sizes) <= {(own, own) if isinstance(own, int) else tuple(own)}:
        return {}
    if resizable and len(set(sizes)) == 1 and "img_size" not in args:
        return {"img_size": list(sizes[0])}
    return {"dynamic_img_size": True}
