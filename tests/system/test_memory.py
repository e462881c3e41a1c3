import multiprocessing
import os
import pickle
import sys

import pytest

from feedline.system import memory
from feedline.system.memory import SharedBlock
from tests.loader.toys import die

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and both kinds")


@pytest.fixture(autouse=True, params=["anonymous", "named"])
def _kind(request, monkeypatch):
    monkeypatch.setattr(memory, "ANONYMOUS", request.param == "anonymous")


def test_a_pickled_block_is_the_same_memory_and_a_view_outlives_both():
    block = SharedBlock(100)
    view = memoryview(pickle.loads(pickle.dumps(block)).buffer)
    block.buffer[99] = 5
    address = block.address
    del block
    assert view[99] == 5
    assert not os.access(f"/dev/shm/{address}", os.F_OK)


def test_the_lock_excludes_processes_and_dies_with_its_holder():
    block = SharedBlock(8)

    def count():
        for _ in range(100):
            with block.locked():
                seen = block.buffer[0]
                os.sched_yield()
                block.buffer[0] = seen + 1
        with block.locked():
            die()

    processes = [multiprocessing.get_context("fork").Process(target=count) for _ in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    with block.locked():
        assert block.buffer[0] == 200


def test_memory_is_shared_on_a_python_without_memfd_create(monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    block = SharedBlock(16)
    block.buffer[:2] = b"ab"
    assert SharedBlock(16, block.address).buffer[:2] == b"ab"
