"""A small baseline for video inpainting."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from feedline.models.smooth_fill import blurred_fill


class Inpainter(nn.Module):
    """Blends a smooth fill of each hole with what the other frames show there, and corrects it.

    A U-Net at half the resolution decides the blend and the correction. It does not use flow.
    """

    mean, std = 0.0, 1.0  # so its inputs are in the range of its outputs

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.fine = _block(11, width, stride=2)
        self.middle = _block(width, 2 * width, stride=2)
        self.coarse = nn.Sequential(
            _block(2 * width, 2 * width, stride=2), _block(2 * width, 2 * width, dilation=2)
        )
        self.middle_up = _block(4 * width, width)
        self.head = nn.Conv2d(2 * width, 4, 3, padding=1)
        nn.init.zeros_(self.head.weight)

    def forward(self, frames: Tensor, masks: Tensor, **flow: Tensor) -> Tensor:
        sightings = (~masks).sum(1, keepdim=True)
        seen = (sightings > 0).expand_as(masks)
        elsewhere = (frames.sum(1, keepdim=True) / sightings.clamp(min=1)).expand_as(frames)
        own = blurred_fill(frames, masks)
        borrowed = blurred_fill(frames.where(~masks, elsewhere), ~seen)
        clues = torch.cat([own - 0.5, borrowed - own, (elsewhere - own) * seen, masks, seen], 2)
        fine = self.fine(clues.flatten(0, 1))
        middle = self.middle(fine)
        middle = self.middle_up(torch.cat([middle, _like(self.coarse(middle), middle)], 1))
        said = _like(self.head(torch.cat([fine, _like(middle, fine)], 1)), frames)
        trust, correction = said.unflatten(0, frames.shape[:2]).float().split([1, 3], 2)
        return own + masks * (trust.sigmoid() * (borrowed - own) + 0.1 * correction)


def _block(before: int, after: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(before, after, 3, stride, padding=1),
        nn.SiLU(),
        nn.Conv2d(after, after, 3, padding=dilation, dilation=dilation),
        nn.SiLU(),
    )


def _like(features: Tensor, other: Tensor) -> Tensor:
    return functional.interpolate(features, other.shape[-2:], mode="bilinear")
