"""Locks between processes, which a holder that is killed does not keep.

Where the file system has no `flock`, as on some Lustre and NFS mounts, a process makes an empty
file beside the lock's, a *claim*, whose name says who it is. It has the lock if it then finds no
other claim. No name is used twice, so removing a dead process's claim cannot remove a live one's.
filelock's own fallback would wait for ever on a holder that died on another machine.
"""

import contextlib
import errno
import glob
import logging
import os
import random
import re
import secrets
import socket
import time
import weakref
from collections.abc import Iterator
from pathlib import Path

import filelock
import psutil

log = logging.getLogger("feedline")

NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)
PATIENCE = 20.0  # seconds that `waiting` is silent, and waits for a holder that may be dead
CLAIM = re.compile(r"@(?P<machine>[^@]+)@(?P<pid>\d+)@(?P<job>\d*)-(?P<restarts>\d+)@\w+$")


class Lock:
    def __init__(self, file: Path) -> None:
        self.file = file
        #: After a refusal, the claims of processes on other machines, which may be dead.
        self.doubtful: list[Path] = []
        self._flock = filelock.FileLock(
            file, blocking=False, thread_local=False, fallback_to_soft=False
        )
        self._withdraw: weakref.finalize[..., Lock] | None = None

    def acquire(self) -> bool:
        """Take the lock if it is free. Never waits."""
        try:
            self._flock.acquire()
        except filelock.Timeout:
            return False
        except OSError as error:
            if error.errno not in NO_FLOCK:
                raise
            return self._claim()
        return True

    def release(self) -> None:
        self._flock.release(force=True)
        if self._withdraw:
            self._withdraw()

    def _claim(self) -> bool:
        if self._withdraw and self._withdraw.alive:
            return True
        job, restarts = _slurm_job()
        who = f"{_machine()}@{os.getpid()}@{job}-{restarts}@{secrets.token_hex(4)}"
        ours = self.file.with_name(f"{self.file.name}@{who}")
        self._withdraw = weakref.finalize(self, _remove_claim, ours, os.getpid())
        ours.touch()
        free, self.doubtful = True, []
        for claim in self.file.parent.glob(f"{glob.escape(self.file.name)}@*"):
            if claim == ours or not (holder := CLAIM.search(claim.name)):
                continue
            alive = _is_alive(holder)
            if alive is False:
                claim.unlink(missing_ok=True)
                continue
            free = False
            if alive is None:
                self.doubtful.append(claim)
        if not free:
            self._withdraw()
        return free


@contextlib.contextmanager
def waiting(file: Path, interval: float = 0.05) -> Iterator[None]:
    """Hold the lock, after any wait, for work that two machines may safely do at once.

    A holder that may be dead loses the lock after `PATIENCE`. `interval` is in seconds.
    """
    lock, told = Lock(file), False
    deadline = time.monotonic() + PATIENCE
    while not lock.acquire():
        if time.monotonic() >= deadline:
            for claim in lock.doubtful:
                log.warning("The lock %s may be a killed process's, so it is taken over.", claim)
                claim.unlink(missing_ok=True)
            if not (told or lock.doubtful):
                log.warning("Waiting for another process, which holds the lock %s.", file)
            told = True
        # Two that claim at the same moment both withdraw, so they must not come back together.
        time.sleep(interval * random.SystemRandom().uniform(0.5, 1.5))
    try:
        yield
    finally:
        lock.release()


def _is_alive(holder: re.Match[str]) -> bool | None:
    """None if that cannot be known from here."""
    job, restarts = _slurm_job()
    if job and holder["job"] == job and int(holder["restarts"]) < restarts:
        return False  # SLURM ends a job before it starts it again
    if holder["machine"] != _machine():
        return None
    try:
        return psutil.Process(int(holder["pid"])).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


def _machine() -> str:
    """Names the set of process ids that we see. Containers may share a host's name, but not it."""
    namespace = Path("/proc/self/ns/pid")
    return socket.gethostname() + (f"-{namespace.stat().st_ino}" if namespace.exists() else "")


def _slurm_job() -> tuple[str, int]:
    return os.environ.get("SLURM_JOB_ID", ""), int(os.environ.get("SLURM_RESTART_COUNT") or 0)


def _remove_claim(claim: Path, owner: int) -> None:
    if os.getpid() == owner:  # not a forked worker
        with contextlib.suppress(OSError):
            claim.unlink()
