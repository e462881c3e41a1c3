"""The YOLOX network. `c` is the stem's width and `n` the number of bottlenecks in a block."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from feedline.errors import FeedlineError
from feedline.models.yolox.blocks import CSP, PyramidPool, Unit, spatial
from feedline.models.yolox.cells import STRIDES, decode

PRIOR = 0.01  # the probability at which objectness and classes start


class YOLOX(nn.Module):
    """Takes RGB in 0..255, which is what `mean` and `std` make of pixels in 0..1."""

    mean = (0.0, 0.0, 0.0)
    std = (1 / 255, 1 / 255, 1 / 255)

    def __init__(self, num_classes: int, depth: float, width: float, depthwise: bool) -> None:
        super().__init__()
        c, n = int(64 * width), max(round(3 * depth), 1)
        self.num_classes = num_classes
        self.backbone = Backbone(c, n, depthwise)
        self.neck = Neck(c, n, depthwise)
        self.heads = nn.ModuleList(
            Head(inputs, 4 * c, num_classes, depthwise) for inputs in (4 * c, 8 * c, 16 * c)
        )

    def forward(self, images: Tensor, raw: bool = False) -> Tensor:
        """[B, 3, H, W] to [B, cells, 5 + classes]: the rows that `decode` describes.

        With `raw` they are left as the heads give them, which is what the loss takes.
        """
        height, width = images.shape[-2:]
        step = STRIDES[-1]
        if height % step or width % step:
            fitting = [math.ceil(side / step) * step for side in (height, width)]
            raise FeedlineError(
                f"YOLOX needs a size whose sides are multiples of {step}, "
                f"not [{height}, {width}]; try `size: {fitting}`."
            )
        levels = self.neck(*self.backbone(images))
        rows = torch.cat([head(x) for head, x in zip(self.heads, levels, strict=True)], dim=1)
        return rows if raw else decode(rows, (height, width))


class Backbone(nn.Module):
    def __init__(self, c: int, n: int, depthwise: bool) -> None:
        super().__init__()

        def stage(width: int, repeats: int, last: bool = False) -> nn.Module:
            return nn.Sequential(
                spatial(width // 2, width, depthwise, stride=2),
                *([PyramidPool(width)] if last else []),
                CSP(width, width, repeats, depthwise, residual=not last),
            )

        self.stem = Unit(12, c, 3)
        self.c2 = stage(2 * c, n)
        self.c3 = stage(4 * c, 3 * n)
        self.c4 = stage(8 * c, 3 * n)
        self.c5 = stage(16 * c, n, last=True)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # The published weights expect BGR, and each 2×2 block stacked column by column.
        bgr = images.flip(1)
        blocks = [bgr[..., row::2, column::2] for column in (0, 1) for row in (0, 1)]
        c3 = self.c3(self.c2(self.stem(torch.cat(blocks, dim=1))))
        c4 = self.c4(c3)
        return c3, c4, self.c5(c4)


class Neck(nn.Module):
    """Carries features from the coarsest level to the finest, and back."""

    def __init__(self, c: int, n: int, depthwise: bool) -> None:
        super().__init__()
        self.narrow5 = Unit(16 * c, 8 * c)
        self.merge4 = CSP(16 * c, 8 * c, n, depthwise)
        self.narrow4 = Unit(8 * c, 4 * c)
        self.p3 = CSP(8 * c, 4 * c, n, depthwise)
        self.down3 = spatial(4 * c, 4 * c, depthwise, stride=2)
        self.p4 = CSP(8 * c, 8 * c, n, depthwise)
        self.down4 = spatial(8 * c, 8 * c, depthwise, stride=2)
        self.p5 = CSP(16 * c, 16 * c, n, depthwise)

    def forward(self, c3: Tensor, c4: Tensor, c5: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        top = self.narrow5(c5)
        middle = self.narrow4(self.merge4(torch.cat([_doubled(top), c4], dim=1)))
        p3 = self.p3(torch.cat([_doubled(middle), c3], dim=1))
        p4 = self.p4(torch.cat([self.down3(p3), middle], dim=1))
        p5 = self.p5(torch.cat([self.down4(p4), top], dim=1))
        return p3, p4, p5


class Head(nn.Module):
    """One level's features to [B, cells, 5 + classes], with a branch of their own for classes."""

    def __init__(self, inputs: int, width: int, num_classes: int, depthwise: bool) -> None:
        super().__init__()
        self.stem = Unit(inputs, width)
        self.class_branch = nn.Sequential(*(spatial(width, width, depthwise) for _ in range(2)))
        self.box_branch = nn.Sequential(*(spatial(width, width, depthwise) for _ in range(2)))
        self.box = nn.Conv2d(width, 4, 1)
        self.objectness = nn.Conv2d(width, 1, 1)
        self.classes = nn.Conv2d(width, num_classes, 1)
        for layer in (self.objectness, self.classes):
            nn.init.constant_(layer.get_parameter("bias"), math.log(PRIOR / (1 - PRIOR)))

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        located = self.box_branch(x)
        maps = self.box(located), self.objectness(located), self.classes(self.class_branch(x))
        return torch.cat(maps, dim=1).flatten(2).transpose(1, 2)


def _doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2, mode="nearest")
