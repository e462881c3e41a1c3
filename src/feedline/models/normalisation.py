"""From bytes to the floats that a model takes."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalised(model: nn.Module, images: Tensor) -> Tensor:
    mean, std = normalisation(model)
    if isinstance(mean, Tensor) or isinstance(std, Tensor):
        scale, shift = scale_and_shift(mean, std, images.device)
    else:
        scale, shift = _cached_scale_and_shift(mean, std, images.device)
    if not _is_channels_last(model):  # such a model may `view` what it computes
        images = images.contiguous()
    return (
        torch.addcmul(shift, images, scale)
        if images.is_cuda
        else images.float().mul_(scale).add_(shift)
    )


def normalisation(model: nn.Module) -> tuple[Any, Any]:
    """The model's own `mean` and `std`, or timm's for it, or ImageNet's: tuples or tensors."""
    published = getattr(model, "pretrained_cfg", None) or {}

    def find(name: str, usual: Any) -> Any:
        value = getattr(model, name, None)
        if value is None or callable(value):  # a layer may have that name, as in a VAE
            value = published.get(name, usual)
        return value if isinstance(value, Tensor | int | float) else tuple(map(float, value))

    return find("mean", IMAGENET_MEAN), find("std", IMAGENET_STD)


def scale_and_shift(mean: Any, std: Any, device: torch.device) -> tuple[Tensor, Tensor]:
    """From bytes to normalised floats, for images [..., 3, H, W]."""
    mean, std = (torch.as_tensor(v, device=device).float().reshape(-1, 1, 1) for v in (mean, std))
    return 1 / (255 * std), -mean / std


# Making them anew would copy to the device, and so wait for it, on every step.
_cached_scale_and_shift = lru_cache(maxsize=32)(scale_and_shift)


def _is_channels_last(model: nn.Module) -> bool:
    kernel = next((p for p in model.parameters() if p.ndim == 4 and p.shape[1] > 1), None)
    return kernel is not None and not kernel.is_contiguous()
