"""Filling holes smoothly from their borders."""

import torch
from torch import Tensor
from torch.nn import functional

ITERATIONS = 12  #: each cuts the error by about half, whatever the size


def blurred_fill(values: Tensor, holes: Tensor) -> Tensor:
    """`values` [..., C, H, W], with the `holes` [..., 1, H, W] taken from ever coarser averages."""
    planes, known = values.flatten(0, -4).float(), ~holes.flatten(0, -4)
    return _from_coarser(planes.where(known, 0), known).view_as(values)


def smooth_fill(values: Tensor, holes: Tensor) -> Tensor:
    """As `blurred_fill`, but solving Laplace's equation, by conjugate gradients with multigrid."""
    planes, holes = blurred_fill(values, holes).flatten(0, -4), holes.flatten(0, -4).float()
    residual = _laplacian(planes) * holes
    direction, energy = torch.zeros_like(planes), planes.new_ones(())
    for _ in range(ITERATIONS):
        guess = _cycle(residual, holes)
        before, energy = energy, _dot(residual, guess)
        direction = guess.addcmul(energy / before.clamp(min=1e-20), direction)
        change = _laplacian(direction) * holes
        step = energy / (-_dot(direction, change)).clamp(min=1e-20)
        planes, residual = planes.addcmul(step, direction), residual.addcmul(step, change)
    return planes.view_as(values)


def _from_coarser(values: Tensor, known: Tensor) -> Tensor:
    if values.shape[-2:] == (1, 1):
        return values
    count = _halved(known.float())
    coarse = _from_coarser(_halved(values) / count.clamp(min=1), count > 0)
    return values.where(known, _doubled(coarse, values, "bilinear"))


def _cycle(residual: Tensor, holes: Tensor) -> Tensor:
    """Roughly the change that cancels `residual`: smooth, correct on a coarser grid, and smooth."""
    change = residual / 5
    if max(residual.shape[-2:]) > 2:
        coarse_holes = (_halved(1 - holes) == 0).float()
        rest = _halved(residual + _laplacian(change)) * coarse_holes
        change = change + _doubled(_cycle(rest, coarse_holes), change, "nearest")
    return change.addcmul(residual + _laplacian(change), holes, value=1 / 5)


def _halved(planes: Tensor) -> Tensor:
    """The sums of 2 × 2 pixels."""
    return functional.avg_pool2d(planes, 2, ceil_mode=True, divisor_override=1)


def _doubled(planes: Tensor, like: Tensor, mode: str) -> Tensor:
    height, width = like.shape[-2:]
    return functional.interpolate(planes, scale_factor=2.0, mode=mode)[..., :height, :width]


def _laplacian(planes: Tensor) -> Tensor:
    """Nothing flows across the frame's edges."""
    wide = functional.pad(planes, (1, 1, 1, 1), "replicate")
    around = wide[..., 1:-1, 2:] + wide[..., 1:-1, :-2] + wide[..., 2:, 1:-1] + wide[..., :-2, 1:-1]
    return torch.sub(around, planes, alpha=4)


def _dot(one: Tensor, other: Tensor) -> Tensor:
    return (one * other).sum((-2, -1), keepdim=True)
