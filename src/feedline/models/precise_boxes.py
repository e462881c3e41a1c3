"""Keeping the boxes of torchvision's detectors in float32 under autocast.

They make anchors in the dtype of their features, and decode boxes in that of their heads' outputs.
bfloat16 has only every second whole number from 256 on, and every fourth from 512 on.
"""

from typing import Any

import torch
from torch import Tensor, nn


def keep_boxes_precise(net: Any) -> None:
    """`net` is an R-CNN, or a detector of one stage."""
    first_stage = getattr(net, "rpn", net)
    first_stage.anchor_generator.register_forward_pre_hook(_with_float32_features)
    first_stage.head.register_forward_hook(as_float32)
    if hasattr(net, "roi_heads"):
        net.roi_heads.box_predictor.register_forward_hook(as_float32)


def _with_float32_features(generator: nn.Module, inputs: Any) -> Any:
    """The generator looks only at their size, dtype and device, so these hold no values."""
    images, features = inputs
    if features[0].dtype == torch.float32:
        return inputs
    return images, [each[:0].float() for each in features]


def as_float32(head: nn.Module, inputs: Any, output: Any) -> Any:
    """A forward hook."""
    if isinstance(output, Tensor):
        return output if output.dtype == torch.float32 else output.float()
    if isinstance(output, dict):
        return {key: as_float32(head, inputs, each) for key, each in output.items()}
    return type(output)(as_float32(head, inputs, each) for each in output)
