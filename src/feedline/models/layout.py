"""The models that a CPU cannot train in channels-last."""

import torch
from torch import nn
from torch.nn.modules.conv import _ConvNd

_BLOCK = 16  # channels that oneDNN takes at once with AVX-512; with AVX2 it takes 8


def needs_contiguous(model: nn.Module, device: torch.device) -> bool:
    """Whether the model has a strided 1×1 convolution over fewer channels than a block.

    In channels-last, oneDNN's backward pass of one writes past its workspace, which corrupts the
    heap or the gradient. Torch takes that path if either the input or the weight is channels-last.
    """
    return device.type == "cpu" and any(
        max(layer.kernel_size) == 1
        and max(layer.stride) > 1
        and (layer.out_channels if layer.transposed else layer.in_channels) < _BLOCK * layer.groups
        for layer in model.modules()
        if isinstance(layer, _ConvNd)
    )
