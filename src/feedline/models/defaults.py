"""How transformers' and torchvision's models are trained where the plan does not say."""

from typing import Any

from torch import nn

from feedline.models.heads import head_of
from feedline.models.provider import DEFAULTS, Request


def set_defaults(model: nn.Module, request: Request, detector: bool) -> None:
    """`lr` is the rate of trained weights, at which a new head would learn too slowly."""
    is_trained = request.pretrained or request.has_weights
    optimizer: dict[str, Any] = {
        "name": "adamw",
        "lr": 1e-4 if detector or is_trained else 1e-3,
        "weight_decay": 1e-4 if detector else 0.05,
        "decay_biases": False,
    }
    if is_trained:
        layers = (name.rpartition(".")[0] for name in head_of(model).names)
        scales = dict.fromkeys(layers, 30 if detector else 10)
        optimizer["lr_scale"] = scales | ({"backbone": 0.1} if detector else {})
    vars(model)[DEFAULTS] = {
        "optimizer": optimizer,
        "schedule": {"name": "cosine", "warmup_steps": 10, "warmup_power": 1, "floor": 0},
        "clip_grad": 0.1 if detector else 1.0,
        "ema": 0,
        "freeze": ["backbone"] if detector and is_trained else [],
    }
