"""The ranks of a run, acting together. With one rank, all of this costs nothing."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from feedline.errors import FeedlineError, OtherRankError, first_line
from feedline.loader.workers.transfer import find_device
from feedline.system.ranks import rank_and_world_size
from feedline.training.ranks.joining import join_ranks, leave_without_waiting

T = TypeVar("T")


class Group:
    """Joins the launcher's other ranks, unless the script has done so itself."""

    def __init__(self, device: str | torch.device | None) -> None:
        self.rank, self.size = rank_and_world_size()
        if self.size > 1 and not dist.is_initialized():
            self.device = join_ranks(device)
        else:
            self.device = find_device(device)
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def most(self, *numbers: int) -> list[int]:
        """The largest of each number on any rank. This waits for the device."""
        if self.size == 1:
            return list(numbers)
        values = torch.tensor(numbers, device=self.device)
        dist.all_reduce(values, dist.ReduceOp.MAX)
        return values.tolist()

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def on_first(self, work: Callable[[], T]) -> T:
        """Do `work` on rank 0. Every rank gets its result, or raises its `FeedlineError`."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None]
        if self.rank == 0:
            try:
                outcome = [work()]
            except FeedlineError as error:
                outcome = [error]
        dist.broadcast_object_list(outcome)
        if isinstance(outcome[0], FeedlineError):
            raise outcome[0] if self.rank == 0 else OtherRankError(str(outcome[0]))
        return outcome[0]

    @contextlib.contextmanager
    def in_step(self) -> Iterator[None]:
        """For work in which one rank may fail while the others wait for it in a collective."""
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            if self.size == 1:
                raise
            leave_without_waiting()
            if not _is_lost_connection(error):
                raise
            raise FeedlineError(
                f"Rank {self.rank} lost another rank, which has failed or was killed; look for "
                "that one's message. The same command goes on from the last checkpoint. "
                f"({first_line(error)[:200]})"
            ) from error

    @contextlib.contextmanager
    def same_statistics(self, model: nn.Module) -> Iterator[nn.Module]:
        """The model with its batch-norm statistics averaged over the ranks, for a while."""
        own = batch_norm_statistics(model) if self.size > 1 else []
        if not own:
            yield model
            return
        before = torch.cat(own)
        # In double precision, so that statistics that agree already stay as they are.
        assign(own, self.sum(before.double()) / self.size)
        try:
            yield model
        finally:
            assign(own, before)


def batch_norm_statistics(model: nn.Module) -> list[Tensor]:
    """The buffers that each rank keeps up by itself."""
    return [
        b for name, b in model.named_buffers() if name.endswith(("running_mean", "running_var"))
    ]


def assign(vectors: list[Tensor], joined: Tensor) -> None:
    for vector, values in zip(vectors, joined.split([len(v) for v in vectors]), strict=True):
        vector.copy_(values)


def _is_lost_connection(error: BaseException) -> bool:
    """gloo raises a plain RuntimeError, which begins with the place in its own source."""
    from_gloo = isinstance(error, RuntimeError) and "gloo/transport" in str(error)
    return from_gloo or isinstance(error, dist.DistNetworkError)
