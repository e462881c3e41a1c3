"""From a plan's `optimizer:` to a torch optimizer."""

import inspect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from feedline.errors import FeedlineError, suggest
from feedline.plan.training import OptimizerKeys
from feedline.training.parameters import rate_scales

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "sgd": torch.optim.SGD,
    "rmsprop": torch.optim.RMSprop,
    "adagrad": torch.optim.Adagrad,
}

_BY_SHAPE = "_feedline_groups_by_shape"
SCALE = "feedline_scale"  #: a group's factor on the rate; timm's schedulers would act on `lr_scale`


def build_optimizer(
    keys: OptimizerKeys | None, model: nn.Module, device: torch.device
) -> Optimizer:
    keys = keys or OptimizerKeys()
    name = keys.name or "adam"
    if name not in OPTIMIZERS:
        raise FeedlineError(
            f'optimizer: there is no "{name}"; {suggest(name, OPTIMIZERS, "optimizers")}'
        )
    known = list(inspect.signature(OPTIMIZERS[name]).parameters)[1:]
    for key in keys.args.keys() - set(known):
        choices = suggest(key, [*known, "decay_biases", "lr_scale", "layer_decay"], "keys")
        raise FeedlineError(f'optimizer: {name} has no key "{key}"; {choices}')
    settings: dict[str, Any] = {"lr": keys.lr or 1e-3}
    if name == "sgd":
        settings["momentum"] = 0.9
    if keys.weight_decay is not None:
        settings["weight_decay"] = keys.weight_decay
    can_fuse = name in ("adam", "adamw", "sgd") and not keys.args.get("dampening")
    if device.type == "cuda" and can_fuse and "foreach" not in keys.args:
        settings["fused"] = True  # one kernel, and fp16's overflow check stays on the device
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [{"params": parameters}]
    if keys.decay_biases is False:
        spared = _spared(model)
        groups = [
            {"params": [p for p in parameters if p not in spared]},
            {"params": [p for p in parameters if p in spared], "weight_decay": 0.0},
        ]
    scales = rate_scales(model, keys.lr_scale or {}, keys.layer_decay)
    if is_scaled := any(scales[parameter] != 1 for parameter in parameters):
        rate = keys.args.get("lr", settings["lr"])
        groups = [part for group in groups for part in _by_scale(group, scales, rate)]
    try:
        optimizer = OPTIMIZERS[name](groups, **(settings | keys.args))
    except (ValueError, TypeError) as error:
        raise FeedlineError(f"optimizer: {name} refuses its settings: {error}.") from error
    if keys.decay_biases is False and not is_scaled:
        by_shape = [p for p in parameters if p.ndim > 1], [p for p in parameters if p.ndim <= 1]
        vars(optimizer)[_BY_SHAPE] = by_shape
    fill_momentum(optimizer)
    return optimizer


def fill_momentum(optimizer: Optimizer) -> None:
    """Give fused SGD the buffers that it lacks. Without dampening, zeros change no step.

    By itself it makes all or none, which fails when a frozen part begins to learn, and leaves them
    uninitialised if fp16 overflows in the first step.
    """
    for group in optimizer.param_groups:
        if group.get("fused") and group.get("momentum") and not group.get("dampening"):
            for parameter in group["params"]:
                if optimizer.state[parameter].get("momentum_buffer") is None:
                    optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)


def adopt_stored_groups(optimizer: Optimizer, sizes: Sequence[int]) -> None:
    """A run that began by sparing only vectors the weight decay goes on with those groups.

    A checkpoint numbers its moments through the groups, and `sizes` is all that it says of them.
    """
    by_shape = getattr(optimizer, _BY_SHAPE, ())
    if [len(parameters) for parameters in by_shape] == list(sizes):
        for group, parameters in zip(optimizer.param_groups, by_shape, strict=True):
            group["params"] = parameters


def match_layouts(optimizer: Optimizer) -> None:
    """Lay each moment out in memory like its parameter, as fused optimizers require."""
    for parameter, state in optimizer.state.items():
        for name, facts in state.items():
            if (
                isinstance(facts, Tensor)
                and facts.layout == torch.strided
                and facts.shape == parameter.shape
                and facts.stride() != parameter.stride()
            ):
                state[name] = torch.empty_like(parameter, dtype=facts.dtype).copy_(facts)


def _by_scale(
    group: dict[str, Any], scales: Mapping[Tensor, float], rate: float
) -> list[dict[str, Any]]:
    parts = defaultdict(list)
    for parameter in group["params"]:
        parts[scales[parameter]].append(parameter)
    return [group | {"params": ps, "lr": rate * scale, SCALE: scale} for scale, ps in parts.items()]


def _spared(model: nn.Module) -> set[Tensor]:
    """Biases, norms, and what the model's `no_weight_decay()` names, with timm's wildcards."""
    named = getattr(model, "no_weight_decay", None)
    patterns = ["*.bias", *(named() if callable(named) else ())]
    return {
        parameter
        for name, parameter in model.named_parameters()
        if parameter.ndim <= 1 or any(fnmatchcase(name, pattern) for pattern in patterns)
    }
