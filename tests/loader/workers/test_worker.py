"""Whole programs, in the surroundings that people run them in."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.loader.toys import python
from tests.sources.still_files import settle, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")

SMALL_SHM = [
    "unshare",
    "-Urm",
    "sh",
    "-c",
    'mount -t tmpfs -o size=64m x /dev/shm && exec "$@"',
    "-",
]

# It has no `__main__` guard, on purpose.
CONTAINER = """
import json, os, resource, shutil, signal, sys, threading
import cv2, numpy as np, torch
import feedline as fl
from tests.loader import toys

found, data = {}, sys.argv[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
plan = fl.Plan(task="classify", train=[data], batch_size=4, stages=[{"epochs": 1, "size": 64}])

def in_a_copy(work):
    '''The pids that `work` reports, once the copy of this program that ran it is gone.'''
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        work(lambda pids: os.write(writing, f"{json.dumps(list(pids))}\\n".encode()))
        os._exit(1)
    os.close(writing)
    pids = json.loads(os.read(reading, 999).splitlines()[0])  # two workers may report at once
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    toys.eventually(lambda: not any(map(toys.running, pids)))
    return [toys.running(pid) for pid in pids]

def stuck(report):
    def hang():
        report([os.getpid()])
        toys.hang_with_the_interpreter_lock()
    list(fl.Loader(toys.Troubled(hang), batch_size=4, workers=2))

def threaded(report):
    loader = fl.Loader(toys.Noisy(), batch_size=4, workers=2)
    threading.Thread(target=lambda: report(toys.pids(loader))).start()
    signal.pause()

found["orphans"] = in_a_copy(stuck) + in_a_copy(threaded)

def heavy(index):
    picture = cv2.GaussianBlur(np.full((1024, 1024, 3), index, np.uint8), (9, 9), 0)
    return torch.from_numpy(picture).float() + (torch.ones(256, 256) @ torch.ones(256, 256)).sum()

class Heavy(list):
    __getitem__ = staticmethod(heavy)

torch.set_num_threads(4), cv2.setNumThreads(4), heavy(0)
with fl.Loader(Heavy(range(12)), batch_size=2, workers=1, timeout=30) as loader:
    found["after threads"] = [torch.equal(b, loader.batch(step)) for step, b in enumerate(loader)]
    found["shelf"] = loader._prefetcher.pool.slot_pool.block.size
    found["shm"] = shutil.disk_usage("/dev/shm")[:2]

train = fl.Loader(plan, workers=16)
val = fl.Loader(plan, workers=16, split="val")
found["samples"] = [sum(len(batch.ids) for batch in loader) for loader in (train, val)]
found["mapped"] = [line for line in open("/proc/self/maps") if "/dev/shm" in line]
found["workers"] = [w.process.pid for each in (train, val) for w in each._prefetcher.pool._workers]
print(json.dumps(found))  # and exit with both loaders open
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    names = [f"{split}/{c}/{n}.jpg" for split in ("train", "val") for c in "ab" for n in range(20)]
    return settle(write(tmp_path_factory.mktemp("data"), names))


@pytest.fixture(scope="module")
def container(tmp_path_factory, data):
    script, scratch = tmp_path_factory.mktemp("script") / "run.py", tmp_path_factory.mktemp("tmp")
    script.write_text(CONTAINER)
    private = shutil.which("unshare") and subprocess.run([*SMALL_SHM, "true"]).returncode == 0
    done = python(script, data, prefix=SMALL_SHM if private else (), TMPDIR=str(scratch))
    return {"private": private, "left": list(scratch.iterdir()), **json.loads(done.stdout)}


def test_no_worker_outlives_a_killed_parent_even_if_it_hangs(container):
    assert container["orphans"] == [False] * 3


def test_workers_can_be_forked_after_torch_and_opencv_have_used_threads(container):
    assert container["after threads"] == [True] * 6


def test_batches_need_no_room_in_dev_shm(container):
    assert container["shelf"] > 64 << 20
    assert container["mapped"] == []
    if container["private"]:
        assert container["shm"] == [64 << 20, 0]


def test_two_loaders_of_sixteen_workers_fit_in_256_descriptors(container):
    assert container["samples"] == [40, 40]
    assert len(container["workers"]) == 32


def test_exit_with_open_loaders_leaves_no_process_or_file(container):
    assert not [pid for pid in container["workers"] if os.access(f"/proc/{pid}", os.F_OK)]
    assert container["left"] == []


# As on macOS and Windows. It runs in a copy of itself, which it then kills.
SPAWNING = """
import json, multiprocessing, os, signal, sys
import pytest, torch
import feedline as fl
from feedline.system import memory
from tests.loader import toys

def names():
    return {line.split()[5] for line in open("/proc/self/maps") if "/dev/shm/" in line}

def work(data):
    multiprocessing.set_start_method("spawn")
    with fl.Loader(toys.Noisy(), batch_size=4, workers=1) as loader:
        same = [toys.same(batch, loader.batch(step)) for step, batch in enumerate(loader)]
    with pytest.raises(fl.FeedlineError, match="need a dataset and `collate_fn` that pickle"):
        list(fl.Loader(toys.Noisy(), workers=1, collate_fn=lambda items: items))

    memory.ANONYMOUS = False
    plan = fl.Plan(task="classify", train=[data], batch_size=4, stages=[{"epochs": 1, "size": 64}])
    loader = fl.Loader(plan, workers=1, cache="8MB")
    alone = fl.Loader(plan, workers=0, cache=0)
    same += [torch.equal(batch.images, alone.batch(batch.step).images) for batch in loader]
    print(json.dumps({"same": same, "files": list(names())}), flush=True)
    toys.die()

if __name__ == "__main__":
    if not os.fork():
        work(sys.argv[1])
    assert os.wait()[1] == signal.SIGKILL
"""


def test_spawned_workers_and_named_memory_give_the_same_batches_and_leave_nothing(tmp_path, data):
    (tmp_path / "run.py").write_text(SPAWNING)
    (scratch := tmp_path / "tmp").mkdir()
    # This returns only once every process that holds the output has gone.
    found = json.loads(python(tmp_path / "run.py", data, TMPDIR=str(scratch)).stdout)
    assert found["same"] == [True] * 20
    assert len(found["files"]) >= 4
    assert not [file for file in found["files"] if os.access(file, os.F_OK)]
    assert list(scratch.iterdir()) == []
