"""Batch norm over all ranks. torch's own works only on GPUs."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn


def synchronise_batch_norm(model: nn.Module, device: torch.device) -> None:
    """Replace the model's batch norms with ones that share their parameters."""
    # timm's conversion keeps the activation that some of its batch norms have built in.
    from timm.layers import convert_sync_batchnorm

    convert_sync_batchnorm(model)
    if device.type != "cuda":
        for module in model.modules():
            if isinstance(module, nn.SyncBatchNorm):
                kind = type(module)
                bases = (_OnHost,) if kind is nn.SyncBatchNorm else (kind, _OnHost)
                module.__class__ = type(kind.__name__, bases, {})


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        values = values.clone()
        dist.all_reduce(values)
        return values

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _SumOverRanks.forward(context, gradients[0].contiguous())


class _OnHost(nn.SyncBatchNorm):
    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        others = [0, *range(2, input.ndim)]
        sums = [
            input.sum(others, dtype=torch.float64),
            input.square().sum(others, dtype=torch.float64),
        ]
        sums.append(torch.full_like(sums[0], input.numel() // input.shape[1]))
        total, squares, count = _SumOverRanks.apply(torch.stack(sums))
        mean = total / count
        variance = (squares / count - mean.square()).clamp(min=0)
        self._track(mean.detach(), (variance * count / (count - 1)).detach())
        scale = (variance + self.eps).rsqrt() * (self.weight if self.affine else 1)
        shift = (self.bias if self.affine else 0) - mean * scale
        shape = (-1, *[1] * (input.ndim - 2))
        return input * scale.to(input.dtype).view(shape) + shift.to(input.dtype).view(shape)

    def _track(self, mean: Tensor, variance: Tensor) -> None:
        if (
            self.running_mean is None
            or self.running_var is None
            or self.num_batches_tracked is None
        ):
            return
        self.num_batches_tracked += 1
        momentum = 1 / int(self.num_batches_tracked) if self.momentum is None else self.momentum
        self.running_mean.lerp_(mean.to(self.running_mean.dtype), momentum)
        self.running_var.lerp_(variance.to(self.running_var.dtype), momentum)
