"""How much of this machine the job may use, and where feedline keeps its own files."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import platformdirs
import psutil

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def cache_folder() -> Path:
    """The user's folder for indexes and downloads. It may be deleted at any time."""
    return Path(os.environ.get("FEEDLINE_CACHE_DIR") or platformdirs.user_cache_dir("feedline"))


def usable_memory() -> int:
    """Bytes: the least of the machine's memory, the container's limit and `ulimit -v`."""
    limits = [psutil.virtual_memory().total]
    for group in _groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _numbers(group / name)
    if sys.platform == "linux":
        address_space, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            limits.append(max(0, address_space - psutil.Process().memory_info().vms))
    return min(limits)


def usable_cores() -> int:
    """The cores this process may run on, or fewer under a container's CPU quota."""
    limits = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for group in _groups("cpu"):
        for quota in (
            _numbers(group / "cpu.max"),
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us"),
        ):
            if len(quota) == 2:  # microseconds allowed, per period; the first is absent if free
                limits.append(max(1, quota[0] // quota[1]))
    return min(limits)


def keep_freed_memory(most: int) -> None:
    """Have glibc reuse up to `most` freed bytes, which spares page faults on fresh ones."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(-3, 32 << 20)  # M_MMAP_THRESHOLD, at its highest
        libc.mallopt(-1, most)  # M_TRIM_THRESHOLD


def _groups(controller: str) -> Iterator[Path]:
    """This process's control groups (v1 and v2) and their ancestors, whose limits apply too."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (CGROUPS / controllers / part for part in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    with contextlib.suppress(OSError):
        return [int(word) for word in file.read_text().split() if word.isdigit()]
    return []
