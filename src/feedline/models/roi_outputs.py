"""What torchvision's R-CNNs say of each object's mask and keypoints, in the forms that tasks take.

A mask stays a small grid over its box, as `box_masks` [n, M, M]. Pasted on the canvas, a hundred
would take 160 MB an image at 640 pixels, and be resampled again for the original size.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

#: torchvision cuts its training masks without `aligned`, so a grid lies so many pixels to the
#: right of and below its box.
GRID_SHIFT = 0.5
NEAR = 3  #: cells of a heatmap's 56; a point's score is its chance of lying so near its peak


def use_own_outputs(net: Any) -> None:
    """For any of torchvision's detectors, provided that it does not resize its images."""
    heads = getattr(net, "roi_heads", None)
    if heads and heads.has_mask():
        net.transform.postprocess = _unpasted
    if heads and heads.has_keypoint():
        heads.keypoint_predictor.register_forward_hook(_peaking_at_score)


def with_own_outputs(found: dict[str, Tensor]) -> dict[str, Tensor]:
    """One image's detections by a `net` that `use_own_outputs` has seen."""
    found = dict(found)
    if "masks" in found:
        found["box_masks"] = found.pop("masks")[:, 0]
    if "keypoints" in found:
        scores = found.pop("keypoints_scores").exp().clamp(max=1)
        found["keypoints"] = torch.cat([found["keypoints"][..., :2], scores[..., None]], 2)
    return found


def keypoint_weights(model: nn.Module) -> list[str]:
    """The names of the weights that grow with the number of points."""
    return [name for name in model.state_dict() if ".keypoint_predictor." in name]


def _unpasted(found: Any, *sizes: Any) -> Any:
    return found


def _peaking_at_score(predictor: nn.Module, inputs: Any, logits: Tensor) -> Tensor:
    """torchvision scores a point by its heatmap's highest logit, whose level nothing trains.

    Each map of [n, K, H, W] is moved as a whole, to peak at the logarithm of a chance instead.
    """
    logits = logits.contiguous()  # the loss cannot take channels-last
    if predictor.training:
        return logits
    logits = logits.float() - logits.amax((2, 3), keepdim=True)
    near = functional.max_pool2d((logits == 0).float(), 2 * NEAR + 1, 1, NEAR)
    odds = logits.exp()
    return logits + ((odds * near).sum((2, 3), True) / odds.sum((2, 3), True)).log()
