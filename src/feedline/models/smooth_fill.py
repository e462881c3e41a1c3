"""Filling holes smoothly from their borders, by Laplace's equation."""

import torch
from torch import Tensor
from torch.nn import functional


def smooth_fill(values: Tensor, holes: Tensor, iterations: int = 24) -> Tensor:
    """`values` [..., C, H, W], with the `holes` [..., 1, H, W] filled. What was in them is unused.

    Each scale starts from the next coarser one's result, and improves it by `iterations` steps of
    conjugate gradients; coarser ones take more. With none, the fill is smooth but not harmonic.
    """
    planes, known = values.flatten(0, -4).float(), ~holes.flatten(0, -4)
    return _fill(planes.where(known, 0), known, iterations).view_as(values)


def _fill(values: Tensor, known: Tensor, iterations: int) -> Tensor:
    height, width = values.shape[-2:]
    if max(height, width) == 1:
        return values
    kernel = (min(height, 2), min(width, 2))
    total, share = (
        functional.avg_pool2d(each, kernel, ceil_mode=True) for each in (values, known.float())
    )
    coarse = _fill(total / share.clamp(min=1e-6), share > 0, min(2 * iterations, height + width))
    guess = functional.interpolate(coarse, scale_factor=kernel, mode="bilinear")
    return _relax(values.where(known, guess[..., :height, :width]), ~known, iterations)


def _relax(values: Tensor, holes: Tensor, iterations: int) -> Tensor:
    if not iterations:
        return values
    residual = direction = _laplacian(values) * holes
    energy = _dot(residual, residual)
    for _ in range(iterations):
        change = _laplacian(direction) * holes
        step = energy / (-_dot(direction, change)).clamp(min=1e-20)
        values, residual = values.addcmul(step, direction), residual.addcmul(step, change)
        before, energy = energy, _dot(residual, residual)
        direction = residual.addcmul(energy / before.clamp(min=1e-20), direction)
    return values


def _laplacian(values: Tensor) -> Tensor:
    """Nothing flows across the frame's edges."""
    wide = functional.pad(values, (1, 1, 1, 1), "replicate")
    around = wide[..., 1:-1, 2:] + wide[..., 1:-1, :-2] + wide[..., 2:, 1:-1] + wide[..., :-2, 1:-1]
    return torch.sub(around, values, alpha=4)


def _dot(one: Tensor, other: Tensor) -> Tensor:
    return (one * other).sum((-2, -1), keepdim=True)
