"""An image classifier from timm as a classifier of clips."""

from typing import Any

from torch import Tensor, nn

from feedline.models.heads import Head, all_but_head, head_of, set_head
from feedline.models.normalisation import normalisation
from feedline.models.provider import Provided, Provider, Request
from feedline.models.timm_models import TIMM


class PooledFrames(nn.Module):
    """The mean of the frames' logits, as in temporal segment networks (Wang et al., 2016).

    The last layer is linear, so this is that layer on the mean of the frames' features.
    """

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net
        self.mean, self.std = normalisation(net)
        set_head(self, Head([f"net.{name}" for name in head_of(net).names]))
        self.backbone_patterns = all_but_head(self)

    def forward(self, clips: Tensor) -> Tensor:
        """From [B, T, 3, H, W] to [B, classes]."""
        return self.net(clips.flatten(0, 1)).unflatten(0, (-1, clips.shape[1])).mean(1)

    def no_weight_decay(self) -> list[str]:
        return [f"net.{name}" for name in getattr(self.net, "no_weight_decay", list)()]

    def reset_classifier(self, classes: int) -> None:
        self.net.reset_classifier(classes)


def _build(request: Request) -> Provided:
    net, args, implied = TIMM.build(request)
    return PooledFrames(net), args, implied


POOLED_TIMM = Provider("timm's", None, _build)
