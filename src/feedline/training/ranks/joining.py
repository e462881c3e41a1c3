"""Finding the other ranks, and choosing how to talk to them."""

import atexit
import json
import logging
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist

from feedline.errors import FeedlineError, first_line
from feedline.loader.workers.transfer import find_device
from feedline.system.ranks import Host, note_hosts, own_host

log = logging.getLogger("feedline")

#: For a collective. NCCL's own ten minutes equal the loader's `timeout`.
PATIENCE = timedelta(minutes=30)
_CONNECTING = timedelta(minutes=1)

_HOST_GROUPS: WeakKeyDictionary[dist.ProcessGroup, dist.ProcessGroup | None] = WeakKeyDictionary()


def join_ranks(name: str | torch.device | None) -> torch.device:
    """Start the process group, and give this rank's device.

    The ranks compare hosts and GPUs, since a launcher's variables do not tell which are shared.
    """
    try:
        store, rank, size = next(dist.rendezvous("env://", timeout=PATIENCE))
    except (ValueError, dist.DistError) as error:
        raise FeedlineError(
            f"WORLD_SIZE is {os.environ.get('WORLD_SIZE')}, but the other ranks cannot be found "
            f"({first_line(error)}). Start the run with torchrun, or unset WORLD_SIZE."
        ) from error
    # torchrun's store outlives the ranks that it restarts.
    store = dist.PrefixStore(f"feedline{os.environ.get('TORCHELASTIC_RESTART_COUNT', '')}", store)

    def exchange(topic: str, value: Any) -> list[Any]:
        store.set(f"{topic}/{rank}", json.dumps(value))
        return [json.loads(store.get(f"{topic}/{other}")) for other in range(size)]

    hosts = [Host(*each) for each in exchange("host", own_host())]
    note_hosts(hosts, rank)
    device, gpu = find_device(name), None
    if device.type == "cuda":
        torch.cuda.set_device(device)
        gpu = f"{hosts[rank].name} {torch.cuda.get_device_properties(device).uuid}"
    gpus = exchange("gpu", gpu)
    backend = "nccl" if all(gpus) and len(set(gpus)) == size else "gloo"  # NCCL shares no GPU
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=PATIENCE)
    atexit.register(_leave)
    if rank == 0:
        _announce(backend, hosts, gpus)
    return device


def leave_without_waiting() -> None:
    """After a failure. Leaving an NCCL group waits for the others, and the launcher for us."""
    if dist.get_backend() == "nccl":
        atexit.unregister(_leave)


def host_group(device: torch.device) -> dist.ProcessGroup | None:
    """A group whose collectives wait for no GPU, or None if there can be none. All ranks ask."""
    world = dist.group.WORLD
    assert world is not None
    if world not in _HOST_GROUPS:
        dist.all_reduce(failures := torch.zeros(1, device=device))
        failures.item()  # all are here, so connecting takes no longer than the network does
        try:
            group: Any = dist.new_group(backend="gloo", timeout=_CONNECTING)
        except RuntimeError:
            group, failures = None, failures + 1
        dist.all_reduce(failures)
        _HOST_GROUPS[world] = None if failures.item() else group
        if failures.item() and dist.get_rank() == 0:
            log.warning(
                "The ranks cannot reach each other through gloo, so each step waits for the GPU. "
                "Set GLOO_SOCKET_IFNAME to the network interface that joins the machines."
            )
    return _HOST_GROUPS[world]


def _announce(backend: str, hosts: Sequence[Host], gpus: Sequence[str | None]) -> None:
    machines, own = len({host.name for host in hosts}), len(set(filter(None, gpus)))
    log.info(
        "Backend: %s, for %d ranks on %d machine%s with %d GPU%s.",
        *(backend, len(hosts), machines, "s" * (machines != 1), own, "s" * (own != 1)),
    )
    if own and backend != "nccl":
        log.warning(
            "%d ranks share %d GPU%s, so they use gloo, which is much slower than NCCL. Start one "
            "rank for each GPU, and give the device as cuda, without a number.",
            *(len(hosts), own, "s" * (own != 1)),
        )


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
