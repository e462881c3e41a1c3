"""Adding up the ranks' gradients, whichever parameters are frozen or go unused."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel


class _Learning(nn.Module):
    """Shows DDP the parameters that learn now, and no batch norm, whose statistics must stay."""

    def __init__(self, objective: nn.Module, parameters: list[nn.Parameter]) -> None:
        super().__init__()
        self.learning, self.forward = nn.ParameterList(parameters), objective.forward


class Exchange:
    """DDP around `objective`. Making one gives every rank the first one's weights."""

    def __init__(self, objective: nn.Module, device: torch.device) -> None:
        self._objective, self._device = objective, device
        self._parameters = self._learning()
        self.forward = _distributed(objective)

    def follow_freezing(self) -> None:
        """DDP's buckets hold the parameters that needed a gradient when it was made."""
        learning = self._learning()
        if list(map(id, learning)) != list(map(id, self._parameters)):
            self._parameters = learning
            self.forward = _distributed(_Learning(self._objective, learning))

    @contextlib.contextmanager
    def backward_pass(self, last: bool) -> Iterator[None]:
        """Around a forward and a backward pass. Gradients are exchanged in a step's `last`.

        DDP waits for every parameter, and `find_unused_parameters` would cost every model a walk
        of the graph and a wait for the device. So those that it has not had are handed to it here.
        """
        if not last:
            with self.forward.no_sync():
                yield
            return
        before = [parameter.grad for parameter in self._parameters]
        yield
        # DDP replaces each gradient that it gets with a view of its bucket.
        late = [p for p, old in zip(self._parameters, before, strict=True) if p.grad is old]
        unused = [parameter.grad is None for parameter in self._parameters]
        if late:
            torch.autograd.backward(late, [torch.zeros_like(parameter) for parameter in late])
        self._drop_unused(unused)

    def _drop_unused(self, unused: list[bool]) -> None:
        """What no rank used has no gradient, as on one rank; zeros would still let it decay."""
        if not any(unused):  # the answer is known, so nothing waits for the device
            dist.all_reduce(torch.ones(len(unused), device=self._device))
            return
        users: Tensor = 1 - torch.tensor(unused, dtype=torch.float32, device=self._device)
        dist.all_reduce(users)
        for parameter, count in zip(self._parameters, users.tolist(), strict=True):
            if not count:
                parameter.grad = None

    def _learning(self) -> list[nn.Parameter]:
        return [each for each in self._objective.parameters() if each.requires_grad]


def _distributed(objective: nn.Module) -> DistributedDataParallel:
    """Ranks keep their own batch-norm statistics, which saves a broadcast on every step."""
    renamed = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    keep: dict[str, Any] = {"forward_sync_buffers" if renamed else "broadcast_buffers": False}
    return DistributedDataParallel(objective, gradient_as_bucket_view=True, **keep)
