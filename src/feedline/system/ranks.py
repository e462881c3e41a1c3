"""Where this process stands among the ranks of its job."""

import os
import socket
import sys
from collections.abc import Sequence
from typing import NamedTuple


class Host(NamedTuple):
    """What a rank tells the others of where it runs."""

    name: str
    cores: list[int]  #: that it may run on; empty where the system does not say


class _Neighbours(NamedTuple):
    """The ranks on this machine, as they turned out when all compared their hosts."""

    before: int
    total: int
    sharing_cores: int


_neighbours: _Neighbours | None = None


def rank_and_world_size() -> tuple[int, int]:
    """From `torch.distributed` if it is running, or else from the launcher's environment."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def own_host() -> Host:
    cores = os.sched_getaffinity(0) if sys.platform == "linux" else ()
    return Host(socket.gethostname(), sorted(cores))


def note_hosts(hosts: Sequence[Host], rank: int) -> None:
    """Learn from every rank's host what a launcher such as `srun` does not say."""
    global _neighbours
    own = hosts[rank]
    here = [number for number, host in enumerate(hosts) if host.name == own.name]
    cores = set(own.cores)
    sharing = [n for n in here if not cores or not cores.isdisjoint(hosts[n].cores)]
    _neighbours = _Neighbours(here.index(rank), len(here), len(sharing))


def local_rank() -> int:
    usual = _neighbours.before if _neighbours else os.environ.get("SLURM_LOCALID", 0)
    return int(os.environ.get("LOCAL_RANK", usual if rank_and_world_size()[1] > 1 else 0))


def local_world_size() -> int:
    """The number of ranks on this machine. Where nothing tells, all are taken to be here."""
    machines = int(os.environ.get("SLURM_NNODES", 1))
    usual = _neighbours.total if _neighbours else -(-rank_and_world_size()[1] // machines)
    return int(os.environ.get("LOCAL_WORLD_SIZE", usual))


def ranks_sharing_cores() -> int:
    """The ranks that run on this one's cores, itself included. `srun` binds each to its own."""
    if _neighbours:
        return _neighbours.sharing_cores
    granted = int(os.environ.get("SLURM_CPUS_PER_TASK", 0))
    is_bound = "LOCAL_WORLD_SIZE" not in os.environ and 0 < len(own_host().cores) <= granted
    return 1 if is_bound else local_world_size()


def job_name() -> str | None:
    """What the ranks of one job have in common, or None outside a job of several ranks."""
    if rank_and_world_size()[1] == 1:
        return None
    return f"{os.environ.get('MASTER_ADDR')}:{os.environ.get('MASTER_PORT')}"
