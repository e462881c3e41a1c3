"""The ranks of a run, acting together. With one rank, all of this costs nothing."""

import atexit
import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from feedline.errors import FeedlineError
from feedline.system.ranks import local_world_size, rank_and_world_size

T = TypeVar("T")


class Group:
    """Joins the launcher's other ranks, unless the script has done so itself."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.rank, self.size = rank_and_world_size()
        if device.type == "cuda":
            torch.cuda.set_device(device)
        if self.size > 1 and not dist.is_initialized():
            # NCCL refuses two ranks on one GPU.
            own_gpu = device.type == "cuda" and local_world_size() <= torch.cuda.device_count()
            try:
                dist.init_process_group("nccl" if own_gpu else "gloo")
            except ValueError as error:
                raise FeedlineError(
                    f"WORLD_SIZE is {self.size}, but the other ranks cannot be found ({error}). "
                    "Start the run with torchrun, or unset WORLD_SIZE."
                ) from error
            atexit.register(_leave)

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
            raise outcome[0]
        return outcome[0]

    @contextlib.contextmanager
    def in_step(self) -> Iterator[None]:
        """For work in which one rank may fail while the others wait for it in a collective."""
        try:
            yield
        except (Exception, KeyboardInterrupt):
            # Leaving an NCCL group waits for the others, and the launcher would wait for us.
            if self.size > 1 and dist.get_backend() == "nccl":
                atexit.unregister(_leave)
            raise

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


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
