"""The cells that YOLOX predicts from, and what their outputs mean in pixels.

Cells are numbered row by row, the finest stride first. Sizes are (height, width).
"""

from collections.abc import Sequence

import torch
from torch import Tensor

STRIDES = (8, 16, 32)


def cell_grid(size: Sequence[int], device: torch.device) -> Tensor:
    """float32 [cells, 3]: each cell's column, row and stride."""
    levels = []
    for stride in STRIDES:
        rows, columns = torch.meshgrid(
            torch.arange(size[0] // stride, device=device),
            torch.arange(size[1] // stride, device=device),
            indexing="ij",
        )
        levels.append(torch.stack([columns, rows, torch.full_like(rows, stride)], -1).flatten(0, 1))
    return torch.cat(levels).float()


def decode(raw: Tensor, size: Sequence[int]) -> Tensor:
    """To float32 rows: (cx, cy, w, h) in pixels, then objectness and each class in 0..1."""
    raw = raw.float()  # half precision cannot tell neighbouring pixels apart
    boxes = to_pixels(raw[..., :4], cell_grid(size, raw.device))
    return torch.cat([boxes, raw[..., 4:].sigmoid()], dim=-1)


def to_pixels(offsets: Tensor, grid: Tensor) -> Tensor:
    """Raw box outputs [..., 4] at the cells `grid` [..., 3] to (cx, cy, w, h)."""
    in_strides = torch.cat([offsets[..., :2] + grid[..., :2], offsets[..., 2:].exp()], dim=-1)
    return in_strides * grid[..., 2:]


def to_offsets(boxes: Tensor, grid: Tensor) -> Tensor:
    """The raw outputs with which the cells `grid` would predict the xyxy `boxes`."""
    low, high = (boxes / grid[..., 2:]).chunk(2, dim=-1)
    return torch.cat([(low + high) / 2 - grid[..., :2], (high - low + 1e-8).log()], dim=-1)


def corners(boxes: Tensor) -> Tensor:
    """(cx, cy, w, h) to xyxy."""
    centre, sides = boxes.chunk(2, dim=-1)
    return torch.cat([centre - sides / 2, centre + sides / 2], dim=-1)


def iou(a: Tensor, b: Tensor, dim: int = -1) -> Tensor:
    """Intersection over union of xyxy boxes whose coordinates lie along `dim`, broadcast."""
    a_left, a_top, a_right, a_bottom = a.unbind(dim)
    b_left, b_top, b_right, b_bottom = b.unbind(dim)
    width = (torch.minimum(a_right, b_right) - torch.maximum(a_left, b_left)).relu_()
    height = (torch.minimum(a_bottom, b_bottom) - torch.maximum(a_top, b_top)).relu_()
    both = width * height
    areas = (a_right - a_left) * (a_bottom - a_top) + (b_right - b_left) * (b_bottom - b_top)
    return both / (areas - both + 1e-16)
