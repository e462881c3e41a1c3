"""From a plan's `optimizer:` to a torch optimizer."""

import inspect
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from feedline.errors import FeedlineError, suggest
from feedline.plan.training import OptimizerKeys

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "sgd": torch.optim.SGD,
    "rmsprop": torch.optim.RMSprop,
    "adagrad": torch.optim.Adagrad,
}


def build_optimizer(keys: OptimizerKeys, model: nn.Module, device: torch.device) -> Optimizer:
    name = keys.name or "adam"
    if name not in OPTIMIZERS:
        raise FeedlineError(
            f'there is no optimizer "{name}"; {suggest(name, OPTIMIZERS, "optimizers")}'
        )
    known = list(inspect.signature(OPTIMIZERS[name]).parameters)[1:]
    for key in keys.args.keys() - set(known):
        raise FeedlineError(
            f'{name} has no key "{key}"; {suggest(key, [*known, "decay_biases"], "keys")}'
        )
    settings: dict[str, Any] = {"lr": keys.lr or 1e-3}
    if name == "sgd":
        settings["momentum"] = 0.9
    if keys.weight_decay is not None:
        settings["weight_decay"] = keys.weight_decay
    if device.type == "cuda" and name in ("adam", "adamw", "sgd") and "foreach" not in keys.args:
        settings["fused"] = True  # one kernel, and fp16's overflow check stays on the device
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [{"params": parameters}]
    if keys.decay_biases is False:
        groups = [
            {"params": [p for p in parameters if p.ndim > 1]},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
    try:
        return OPTIMIZERS[name](groups, **(settings | keys.args))
    except (ValueError, TypeError) as error:
        raise FeedlineError(f"{name} refuses its settings: {error}.") from error
