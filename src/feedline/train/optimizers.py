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
        choices = suggest(key, [*known, "decay_biases"], "keys")
        raise FeedlineError(f'optimizer: {name} has no key "{key}"; {choices}')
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
        optimizer = OPTIMIZERS[name](groups, **(settings | keys.args))
    except (ValueError, TypeError) as error:
        raise FeedlineError(f"optimizer: {name} refuses its settings: {error}.") from error
    if all(map(optimizer.defaults.get, ("fused", "momentum"))) and not keys.args.get("dampening"):
        # Fused SGD leaves its momentum uninitialised if fp16 overflows in the first step.
        for parameter in parameters:
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer
