"""From a plan's `model:` to a network."""

import logging
import pickle
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from feedline.errors import FeedlineError, listing
from feedline.models import yolox
from feedline.models.baselines import build_baseline
from feedline.models.file import read_model
from feedline.models.inpainter import Inpainter
from feedline.models.plane_sweep import PlaneSweep
from feedline.models.timm_models import build_timm, require_sizes, size_arguments
from feedline.plan.training import ModelKeys
from feedline.system.usercode import is_reference, require_callable, resolve
from feedline.transforms.affine import Size

log = logging.getLogger("feedline")

_ORIGIN = "_feedline_origin"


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
    keys: ModelKeys, task: str, classes: int, sizes: Sequence[Size] = (), folder: Path | None = None
) -> Built:
    """The model for a built-in `task`, ready for inputs of these `sizes`."""
    name, args, weights = keys.name, dict(keys.args), None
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
    if is_reference(name):
        model = _users_model(
            name, folder, classes, args | ({"pretrained": True} if pretrained else {})
        )
    else:
        if name in MODELS or task != "classify":
            model = _built_in(name, task, classes, pretrained, args)
        else:
            args = size_arguments(name, sizes, args, resizable=not keys.weights) | args
            model = build_timm(name, classes, pretrained, args)
            require_sizes(model, name, sizes)
        model.to(memory_format=torch.channels_last)
    if keys.weights and weights is None and name in MODELS and (load := MODELS[name].load):
        load(model, keys.weights)
    elif keys.weights:
        _start_from(model, weights or _read_state_dict(keys.weights), keys.weights)
    vars(model)[_ORIGIN] = name, args
    return Built(model, name, args)


def origin_of(model: nn.Module) -> tuple[str, dict[str, Any]] | None:
    """The name and arguments that `build_model` made it from, for its model file."""
    return getattr(model, _ORIGIN, None)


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


def _read_state_dict(file: Path) -> Mapping[str, Tensor]:
    if not file.is_file():
        raise FeedlineError(f"There is no model file at {file}.")
    try:
        saved = torch.load(file, "cpu", weights_only=True)
        return dict(saved.get("state_dict", saved.get("model", saved)))
    except (
        OSError,
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        LookupError,
        AttributeError,
        TypeError,
    ) as error:
        raise FeedlineError(
            f"{file} cannot be read as a state dict of plain tensors ({type(error).__name__})."
        ) from error


def _start_from(model: nn.Module, weights: Mapping[str, Tensor], file: Path) -> None:
    """Load everything but the layers whose size follows the number of classes."""
    own = model.state_dict()
    for wrapper in ("module.", "_orig_mod."):  # of DDP and of torch.compile
        if not own.keys() & weights.keys():
            weights = {name.removeprefix(wrapper): value for name, value in weights.items()}
    counters = {name: own[name] for name in own if name.endswith("num_batches_tracked")}
    weights = {**counters, **weights}  # older files have none
    if missing := [name for name in own if name not in weights]:
        raise FeedlineError(f"{file} is for another model: it lacks {listing(missing, 3)}.")
    if extra := [name for name in weights if name not in own]:
        raise FeedlineError(f"{file} is for another model: it also has {listing(extra, 3)}.")
    resized = [name for name in own if own[name].shape != weights[name].shape]
    if others := [name for name in resized if own[name].shape[1:] != weights[name].shape[1:]]:
        raise FeedlineError(f"{file} is for another model: {listing(others, 3)} differ in shape.")
    model.load_state_dict({name: own[name] if name in resized else weights[name] for name in own})
    if resized:
        log.info("%s has other classes, so %s start afresh.", file.name, listing(resized, 6))
