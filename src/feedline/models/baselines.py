"""Building the small models that come without published weights."""

from typing import Any

from torch import nn

from feedline.errors import FeedlineError


def build_baseline(
    kind: type[nn.Module], num_classes: int, pretrained: bool, **args: Any
) -> nn.Module:
    if pretrained:
        raise FeedlineError("this baseline has no pretrained weights; leave `pretrained` out.")
    return kind(**args)
