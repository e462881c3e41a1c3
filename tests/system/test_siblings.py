import os
import sys

import pytest

import feedline as fl
from feedline.system.siblings import machine_block
from tests.loader.toys import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs abstract sockets")


@pytest.fixture(autouse=True)
def _in_a_job(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("MASTER_PORT", str(os.getpid()))


def test_a_block_is_shared_by_name_and_job_at_the_first_size(monkeypatch):
    first = machine_block("a", 4096)
    first.buffer[0] = 7
    second = machine_block("a", 8192)
    assert (second.size, second.buffer[0]) == (4096, 7)
    assert machine_block("b", 4096).buffer[0] == 0
    monkeypatch.setenv("MASTER_PORT", f"{os.getpid()}0")
    assert machine_block("a", 4096).buffer[0] == 0


def test_a_name_can_be_shared_again_while_workers_from_before_live_on():
    def shared_afresh():
        owner = machine_block("c", 4096)
        owner.buffer[1] = 9
        return machine_block("c", 4096).buffer[:2] == bytes([0, 9])

    block = machine_block("c", 4096)
    block.buffer[0] = 7
    with fl.Loader(range(8), workers=1) as loader:
        list(loader)
        del block
        assert eventually(shared_afresh, 5)
