"""A loader's place among the ranks, and the workers that it gets there."""

from typing import NamedTuple

from feedline.errors import FeedlineError
from feedline.system.machine import usable_cores
from feedline.system.ranks import rank_and_world_size, ranks_sharing_cores

MOST_WORKERS = 16  #: by default; more may be asked for


class Place(NamedTuple):
    rank: int
    world_size: int
    workers: int

    def check(self, batch_size: int | None) -> None:
        """`batch_size` is the smallest that every rank needs a part of, if there is one."""
        if self.rank >= self.world_size:
            raise FeedlineError(
                f"rank is {self.rank}, but must be below world_size, {self.world_size}."
            )
        if batch_size is not None and batch_size < self.world_size:
            raise FeedlineError(
                f"batch_size is {batch_size} in all, which is too few for {self.world_size} ranks."
            )


def find_place(rank: int | None, world_size: int | None, workers: int | None) -> Place:
    """What was asked for, and otherwise what the job and the machine say just now."""
    found = rank_and_world_size()
    if workers is None:
        workers = min(max(1, usable_cores() // ranks_sharing_cores()), MOST_WORKERS)
    return Place(found[0] if rank is None else rank, world_size or found[1], workers)
