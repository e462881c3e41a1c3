"""Inputs for the YOLOX tests, and the independent implementation that they compare with."""

import importlib.util

import pytest
import torch


def oracle(name, num_classes=80):
    # Only its absence skips: an oracle that is installed but cannot be imported fails the test.
    if importlib.util.find_spec("yolox") is None:
        pytest.skip("pip install --no-deps -r tests/requirements-oracle.txt")
    from yolox.config import YoloxConfig

    config = YoloxConfig.get_named_config(name.replace("-", "_"))
    config.num_classes = num_classes
    return config.get_model()


def pictures(count, size):
    """RGB in 0..255, with structure at the scale of the cells."""
    coarse = torch.rand(count, 3, size[0] // 8, size[1] // 8)
    return torch.nn.functional.interpolate(coarse, size, mode="bilinear") * 255


def scenes(counts, size, num_classes):
    """Boxes and labels for each image. Corners lie on whole pixels, so centres often hit edges."""
    extent = torch.tensor(size[::-1])
    boxes = []
    for count in counts:
        sides = (2 + torch.rand(count, 2) * extent / 2).floor()
        low = (torch.rand(count, 2) * (extent - sides + 1)).floor()
        boxes.append(torch.cat([low, low + sides], dim=1))
    return boxes, [torch.randint(num_classes, (count,)) for count in counts]


def cell_count(size):
    return sum(size[0] * size[1] // stride**2 for stride in (8, 16, 32))
