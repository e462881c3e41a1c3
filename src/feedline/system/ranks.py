"""Where this process stands among the ranks of its job."""

import os
import sys


def rank_and_world_size() -> tuple[int, int]:
    """From `torch.distributed` if it is running, or else from the launcher's environment."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


def local_world_size() -> int:
    """The number of ranks on this machine. Without a launcher's word, all are taken to be here."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", rank_and_world_size()[1]))


def job_name() -> str | None:
    """What the ranks of one job have in common, or None outside a job of several ranks."""
    if rank_and_world_size()[1] == 1:
        return None
    return f"{os.environ.get('MASTER_ADDR')}:{os.environ.get('MASTER_PORT')}"
