"""The layers that YOLOX's backbone, neck and head are made of."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Unit(nn.Module):
    """A same-padded convolution, batch norm and SiLU."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            inputs, outputs, kernel, stride, padding=kernel // 2, groups=groups, bias=False
        )
        self.bn = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03)

    def forward(self, x: Tensor) -> Tensor:
        return functional.silu(self.bn(self.conv(x)), inplace=True)


def spatial(inputs: int, outputs: int, depthwise: bool, stride: int = 1) -> nn.Module:
    """A 3×3 unit, or in its place a depthwise 3×3 unit and a 1×1 unit."""
    if depthwise:
        return nn.Sequential(Unit(inputs, inputs, 3, stride, groups=inputs), Unit(inputs, outputs))
    return Unit(inputs, outputs, 3, stride)


class Bottleneck(nn.Module):
    def __init__(self, width: int, depthwise: bool, residual: bool) -> None:
        super().__init__()
        self.first = Unit(width, width)
        self.second = spatial(width, width, depthwise)
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        y = self.second(self.first(x))
        return x + y if self.residual else y


class CSP(nn.Module):
    """A cross-stage partial block: half of the width goes through bottlenecks, half around."""

    def __init__(
        self, inputs: int, outputs: int, repeats: int, depthwise: bool, residual: bool = False
    ) -> None:
        super().__init__()
        half = outputs // 2
        self.first = Unit(inputs, half)
        self.second = Unit(inputs, half)
        self.bottlenecks = nn.Sequential(
            *(Bottleneck(half, depthwise, residual) for _ in range(repeats))
        )
        self.mix = Unit(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(torch.cat([self.bottlenecks(self.first(x)), self.second(x)], dim=1))


class PyramidPool(nn.Module):
    """Mixes each position with the maxima of the 5×5, 9×9 and 13×13 windows around it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = Unit(width, width // 2)
        self.second = Unit(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        pyramid = [self.first(x)]
        for _ in range(3):  # each 5×5 pooling widens the window by 4, at a fraction of the cost
            pyramid.append(functional.max_pool2d(pyramid[-1], 5, stride=1, padding=2))
        return self.second(torch.cat(pyramid, dim=1))
