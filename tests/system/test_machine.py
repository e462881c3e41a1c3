import os
import sys

import psutil
import pytest

from feedline.loader.workers.place import find_place
from feedline.loader.workers.store import shared_store
from feedline.system import machine
from tests.sources.still_files import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")

MB = 1 << 20
V1 = "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/x\n0::/\n"


@pytest.mark.parametrize(
    ("membership", "files", "memory", "cores"),
    [
        ("0::/\n", {"memory.max": f"{64 * MB}\n", "cpu.max": "600000 100000\n"}, 64 * MB, 6),
        ("0::/\n", {"memory.max": "max\n", "cpu.max": "max 100000\n"}, None, 24),
        (
            "0::/job/step\n",  # the limits are an ancestor's
            {
                "job/step/memory.max": "max\n",
                "job/memory.high": f"{32 * MB}\n",
                "job/step/cpu.max": "900000 100000\n",
                "job/cpu.max": "50000 100000\n",
            },
            32 * MB,
            1,
        ),
        (
            V1,  # a container sees its own group at the root
            {
                "memory/memory.limit_in_bytes": f"{128 * MB}\n",
                "cpu,cpuacct/cpu.cfs_quota_us": "450000\n",
                "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            },
            128 * MB,
            4,
        ),
        (
            V1,
            {
                "memory/docker/abc/memory.limit_in_bytes": "9223372036854771712\n",
                "cpu,cpuacct/docker/abc/cpu.cfs_quota_us": "-1\n",
                "cpu,cpuacct/docker/abc/cpu.cfs_period_us": "100000\n",
            },
            None,
            24,
        ),
    ],
)
def test_a_containers_limits_decide_the_cache_and_the_workers(
    tmp_path, monkeypatch, membership, files, memory, cores
):
    write(tmp_path, {"membership": membership, **files})
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(24)))
    monkeypatch.setattr("feedline.loader.workers.store._STORES", {})
    assert shared_store(None).cache.block.size == (memory or psutil.virtual_memory().total) // 4
    assert machine.usable_cores() == cores
    monkeypatch.setenv("WORLD_SIZE", "8")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert find_place(None, None, None).workers == max(1, cores // 2)
