import errno
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from feedline.system import locks
from feedline.system.locks import Lock, waiting

fcntl = pytest.importorskip("fcntl")


def without_flock(monkeypatch, code=errno.ENOSYS):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)


def abandon(file, machine=None):
    """Have a process killed while it holds the lock. Returns the claim that it leaves, if any."""
    if not (child := os.fork()):
        try:
            if machine:
                locks.socket.gethostname = lambda: machine
            lock = Lock(file)
            lock.acquire()
        finally:
            os.kill(os.getpid(), signal.SIGKILL)
    os.waitpid(child, 0)
    return next(file.parent.glob(f"{file.name}@*"), None)


@pytest.fixture(params=[None, errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def file(request, tmp_path, monkeypatch):
    """A lock's file, on a file system with flock and on those without."""
    if request.param:
        without_flock(monkeypatch, request.param)
    return tmp_path / "[a].lock"


def test_a_lock_has_one_holder_at_a_time_and_leaves_no_claim(file):
    first, second = Lock(file), Lock(file)
    assert first.acquire()
    assert not second.acquire()
    assert not second.doubtful
    first.release()
    assert second.acquire()
    second.release()
    assert set(file.parent.iterdir()) <= {file}


def test_a_holder_killed_on_this_machine_keeps_nothing(file):
    abandon(file)
    assert Lock(file).acquire()


def test_those_who_wait_take_turns(file):
    count = [0]

    def add(_):
        with waiting(file, 1e-3):
            before = count[0]
            time.sleep(1e-3)
            count[0] = before + 1

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add, range(12)))
    assert count == [12]


def test_a_live_holder_is_waited_for_and_its_lock_is_named(file, monkeypatch):
    monkeypatch.setattr(locks, "PATIENCE", 0)
    holder, said = Lock(file), []
    assert holder.acquire()

    def note(message, *names):
        said.append(message % names)
        threading.Thread(target=holder.release).start()

    monkeypatch.setattr(locks.log, "warning", note)
    with waiting(file, 1e-3):
        assert said == [f"Waiting for another process, which holds the lock {file}."]


def test_a_holder_on_another_machine_is_not_waited_for_without_end(tmp_path, monkeypatch, caplog):
    without_flock(monkeypatch)
    monkeypatch.setattr(locks, "PATIENCE", 0.01)
    claim = abandon(tmp_path / "lock", machine="other")
    with waiting(tmp_path / "lock", 1e-3):
        assert not claim.exists()
    assert str(claim) in caplog.text


@pytest.mark.parametrize(
    ("job", "restarts", "free"), [("7", "1", True), ("7", "", False), ("8", "1", False)]
)
def test_only_a_requeued_job_knows_that_a_holder_elsewhere_is_dead(
    tmp_path, monkeypatch, job, restarts, free
):
    without_flock(monkeypatch)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.delenv("SLURM_RESTART_COUNT", raising=False)
    claim = abandon(tmp_path / "lock", machine="other")
    monkeypatch.setenv("SLURM_JOB_ID", job)
    monkeypatch.setenv("SLURM_RESTART_COUNT", restarts)
    lock = Lock(tmp_path / "lock")
    assert lock.acquire() == free
    assert lock.doubtful == ([] if free else [claim])
