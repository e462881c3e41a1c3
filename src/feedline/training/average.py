"""An exponential moving average of a model's weights and batch-norm statistics."""

import copy
from math import exp
from typing import NamedTuple

import torch
from torch import nn

RAMP = 2000  #: updates; the decay rises over about so many, so that early weights are forgotten


class _Tensors(NamedTuple):
    averaged: list[torch.Tensor]
    copied: list[torch.Tensor]  #: counters, and masks with infinities, whose average would be NaN


class Average:
    def __init__(self, model: nn.Module, decay: float) -> None:
        self.model = copy.deepcopy(model).requires_grad_(False).eval()
        self._decay = decay
        self._ours, self._theirs = _tensors(self.model), _tensors(model)

    @torch.no_grad()
    def update(self, updates: int) -> None:
        """Take in the model as it is after its `updates`-th step."""
        decay = self._decay * (1 - exp(-updates / RAMP))
        torch._foreach_lerp_(self._ours.averaged, self._theirs.averaged, 1 - decay)
        if self._ours.copied:
            torch._foreach_copy_(self._ours.copied, self._theirs.copied)


def _tensors(model: nn.Module) -> _Tensors:
    found = _Tensors([], [])
    for tensor in (*model.parameters(), *model.buffers()):
        averaged = tensor.is_floating_point() and not tensor.isinf().any()
        (found.averaged if averaged else found.copied).append(tensor)
    return found
