"""From a plan's `model:` to a network."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from feedline.errors import FeedlineError, listing
from feedline.geometry.affine import Size
from feedline.models import yolox
from feedline.models.baselines import build_baseline
from feedline.models.file import Card, read_model
from feedline.models.inpainter import Inpainter
from feedline.models.plane_sweep import PlaneSweep
from feedline.models.timm_models import (
    PRETRAINED_ARGS,
    build_timm,
    pretrained_arguments,
    require_sizes,
    size_arguments,
)
from feedline.models.weights import read_state_dict, start_from
from feedline.plan.training import ModelKeys
from feedline.system.usercode import is_reference, require_callable, resolve
from feedline.system.yamlfile import read_yaml

_ORIGIN, _IMPLIED = "_feedline_origin", "_feedline_implied_args"


class BuiltIn(NamedTuple):
    task: str
    build: Callable[..., nn.Module]  #: takes `num_classes`, `pretrained` and the plan's `args`
    #: Loads weights that were published in a format of their own.
    load: Callable[[Any, Path], None] | None = None


MODELS: dict[str, BuiltIn] = {
    **{
        name: BuiltIn("detect", partial(yolox.build_yolox, name), yolox.load_published)
        for name in yolox.VARIANTS
    },
    "inpainter": BuiltIn("inpaint", partial(build_baseline, Inpainter)),
    "plane-sweep": BuiltIn("views", partial(build_baseline, PlaneSweep)),
}


class Built(NamedTuple):
    """A network, and the name and arguments that build it again."""

    model: nn.Module
    name: str
    args: dict[str, Any]


def build_model(
    keys: ModelKeys,
    task: str,
    classes: int,
    sizes: Sequence[Size] = (),
    folder: Path | None = None,
    download: bool = True,
) -> Built:
    """The model for a built-in `task`, ready for inputs of these `sizes`.

    Without `download`, a pretrained timm or built-in model is built the same but left untrained.
    """
    name, args, weights, card = keys.name, dict(keys.args), None, None
    if keys.weights and keys.weights.suffix == ".safetensors":
        weights, card = read_model(keys.weights)
        if card and card.model and name is None and is_reference(card.model):
            raise FeedlineError(
                f'{keys.weights} was built by the code "{card.model}". A model file may not run '
                "code, so give that as the model's `name` if you trust it."
            )
        if card and name in (None, card.model):
            name, args = card.model, card.build_args | args
    if name is None:
        raise FeedlineError(f"{keys.weights} does not say which model it is for; add `name`.")
    pretrained = keys.pretrained and not keys.weights
    implied: dict[str, Any] = {}
    if is_reference(name):
        model = _users_model(
            name, folder, classes, args | ({"pretrained": True} if pretrained else {})
        )
    else:
        fetch = pretrained and download
        if name in MODELS or task != "classify":
            model = _built_in(name, task, classes, fetch, args)
        else:
            args = size_arguments(name, sizes, args, resizable=not keys.weights) | args
            model = build_timm(name, classes, fetch, args)
            if began_pretrained(keys.weights, card) if keys.weights and card else keys.pretrained:
                implied = pretrained_arguments(model, args)
            if implied and not fetch:
                model = build_timm(name, classes, False, args | implied)
            require_sizes(model, name, sizes)
        model.to(memory_format=torch.channels_last)
    if keys.weights and weights is None and name in MODELS and (load := MODELS[name].load):
        load(model, keys.weights)
    elif keys.weights:
        start_from(model, weights or read_state_dict(keys.weights), keys.weights)
    vars(model).update({_ORIGIN: (name, args), _IMPLIED: implied})
    return Built(model, name, args | implied)


def origin_of(model: nn.Module) -> tuple[str, dict[str, Any]] | None:
    """The name and arguments that `build_model` was asked for, which a resumed run must share."""
    return getattr(model, _ORIGIN, None)


def implied_args(model: nn.Module) -> dict[str, Any]:
    """The arguments that `pretrained` added to its origin's. Its model file needs them too."""
    return getattr(model, _IMPLIED, {})


def began_pretrained(file: Path, card: Card) -> bool:
    """For a model file that may lack its implied arguments: what its run's plan says."""
    plan = file.with_name("plan.yaml")
    if str(card.model).partition(".")[0] not in PRETRAINED_ARGS or not plan.is_file():
        return False
    match read_yaml(plan):
        case {"model": {"name": card.model, "pretrained": True} as keys}:
            return not keys.get("weights")
    return False


def _users_model(name: str, folder: Path | None, classes: int, args: dict[str, Any]) -> nn.Module:
    build, args = resolve(name, folder), {"num_classes": classes, **args}
    require_callable(build, name, f"with {listing(args)}", **args)
    model = build(**args)
    if not isinstance(model, nn.Module):
        raise FeedlineError(f'"{name}" must return an nn.Module, not {type(model).__name__}.')
    return model


def _built_in(
    name: str, task: str, classes: int, pretrained: bool, args: dict[str, Any]
) -> nn.Module:
    if name not in MODELS or MODELS[name].task != task:
        choices = [each for each, entry in MODELS.items() if entry.task == task] or ["timm's"]
        raise FeedlineError(
            f'"{name}" is not a model for the task {task}; those are {listing(choices)}, '
            'or your own as "module:callable".'
        )
    try:
        return MODELS[name].build(num_classes=classes, pretrained=pretrained, **args)
    except TypeError as error:
        raise FeedlineError(f"{name} does not take the args {listing(args)} ({error}).") from error
