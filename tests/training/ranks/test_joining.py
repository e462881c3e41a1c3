"""Ranks on machines and GPUs that are made up, with a store that is real."""

import json
import os
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
import torch.distributed as dist

from feedline.errors import FeedlineError
from feedline.loader.workers.place import find_place
from feedline.system import ranks
from feedline.training.ranks import joining
from feedline.training.ranks.group import Group


@pytest.fixture
def join(monkeypatch):
    """As `rank`, among others that have the given hosts, cores and GPUs."""

    def call(rank, hosts, cores, gpus, visible, device="cuda"):
        store = dist.HashStore()
        for other, (host, own, gpu) in enumerate(zip(hosts, cores, gpus, strict=True)):
            store.set(f"feedline/host/{other}", json.dumps([host, list(own)]))
            store.set(f"feedline/gpu/{other}", json.dumps(f"{host} {gpu}"))
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", str(len(hosts)))
        monkeypatch.setattr(ranks, "_neighbours", None)
        monkeypatch.setattr("socket.gethostname", lambda: hosts[rank])
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(cores[rank]))
        monkeypatch.setattr("feedline.system.machine._groups", lambda controller: ())
        monkeypatch.setattr(dist, "rendezvous", lambda *_, **__: iter([(store, rank, len(hosts))]))
        monkeypatch.setattr(dist, "init_process_group", started := mock.Mock())
        monkeypatch.setattr(joining, "atexit", mock.Mock())
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(visible))
        monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
        monkeypatch.setattr(
            torch.cuda, "get_device_properties", lambda d: SimpleNamespace(uuid=visible[d.index])
        )
        group = Group(device)
        assert started.call_args.kwargs["timeout"].total_seconds() > 600
        return started.call_args.args[0], group.device.index, find_place(None, None, None).workers

    return call


def test_two_machines_of_eight_gpus_need_no_word_from_the_launcher(join):
    hosts, gpus = ["a"] * 8 + ["b"] * 8, [*range(8)] * 2
    assert join(11, hosts, [range(64)] * 16, gpus, range(8)) == ("nccl", 3, 8)


def test_ranks_that_each_see_one_gpu_and_their_own_cores(join, caplog):
    cores = [range(6 * n, 6 * n + 6) for n in range(4)]
    with caplog.at_level("INFO", "feedline"):
        assert join(0, ["a"] * 4, cores, range(4), [0]) == ("nccl", 0, 6)
    assert caplog.messages == ["Backend: nccl, for 4 ranks on 1 machine with 4 GPUs."]


def test_ranks_that_are_all_given_the_first_gpu_are_warned(join, caplog):
    assert join(0, ["a"] * 2, [range(8)] * 2, [0, 0], range(2), "cuda:0") == ("gloo", 0, 4)
    assert "2 ranks share 1 GPU" in caplog.text


@pytest.mark.parametrize(("cores", "workers"), [(64, 8), (8, 8)], ids=["unbound", "bound"])
def test_a_loader_alone_takes_slurms_word(monkeypatch, cores, workers):
    slurm = {"SLURM_NNODES": 2, "SLURM_CPUS_PER_TASK": 8, "SLURM_LOCALID": 3}
    for name, value in {"RANK": 11, "WORLD_SIZE": 16, **slurm}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(cores)))
    monkeypatch.setattr("feedline.system.machine._groups", lambda controller: ())
    assert (find_place(None, None, None).workers, ranks.local_rank()) == (workers, 3)


def test_ranks_that_cannot_be_found_are_one_message(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    with pytest.raises(FeedlineError, match="other ranks cannot be found"):
        Group("cpu")


@pytest.mark.parametrize(
    ("backend", "error", "leaves"),
    [("nccl", ValueError, False), ("nccl", SystemExit, True), ("gloo", ValueError, True)],
)
def test_a_rank_that_fails_does_not_wait_for_the_others_to_exit(
    monkeypatch, backend, error, leaves
):
    at_exit, group = [joining._leave], Group("cpu")
    group.size = 2
    monkeypatch.setattr(joining, "atexit", mock.Mock(unregister=at_exit.remove))
    monkeypatch.setattr(dist, "get_backend", lambda: backend)
    with pytest.raises(error), group.in_step():
        raise error
    assert bool(at_exit) == leaves
