"""An exponential moving average of a model's weights and batch-norm statistics."""

import copy
from math import exp

import torch
from torch import nn

RAMP = 2000  #: updates; the decay rises over about so many, so that early weights are forgotten


class Average:
    def __init__(self, model: nn.Module, decay: float) -> None:
        self.model = copy.deepcopy(model).requires_grad_(False).eval()
        self._decay = decay
        pairs = list(zip(_tensors(self.model), _tensors(model), strict=True))
        self._floats = [
            list(side) for side in zip(*(p for p in pairs if p[0].is_floating_point()), strict=True)
        ]
        self._counters = [
            list(side)
            for side in zip(*(p for p in pairs if not p[0].is_floating_point()), strict=True)
        ]

    @torch.no_grad()
    def update(self, updates: int) -> None:
        """Take in the model as it is after its `updates`-th step."""
        decay = self._decay * (1 - exp(-updates / RAMP))
        torch._foreach_lerp_(self._floats[0], self._floats[1], 1 - decay)
        if self._counters:
            torch._foreach_copy_(self._counters[0], self._counters[1])


def _tensors(model: nn.Module) -> list[torch.Tensor]:
    return [*model.parameters(), *model.buffers()]
