import threading
from dataclasses import dataclass
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image

import feedline as fl
from feedline.loader.workers.transfer import Transfer, find_device
from feedline.system.memory import SharedBlock


@dataclass(frozen=True)
class Nested:
    pairs: dict


def nest(items):
    return Nested({"x": [torch.stack(items)], "name": "text"})


@pytest.fixture
def plan(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(12):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        pixels = rng.integers(0, 256, (80, 90, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / str(number % 2) / f"{number}.jpg")
    stages = [{"steps": 20, "size": 64}, {"steps": 20, "size": 128}]
    return fl.Plan(task="classify", batch_size=16, train=[tmp_path], stages=stages)


@pytest.mark.parametrize("name", ["gpu", "cuda:99"])
def test_a_device_that_is_not_there_is_named(name):
    with pytest.raises(fl.FeedlineError, match=name):
        find_device(name)


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("workers", [0, 1])
def test_tensors_are_moved_wherever_they_are_in_a_batch(device, workers):
    items = list(torch.arange(8.0).view(8, 1).expand(8, 10_000))
    with fl.Loader(items, batch_size=4, collate_fn=nest, device=device, workers=workers) as loader:
        batches = list(loader)
    assert [batch.pairs["x"][0].device.type for batch in batches] == [device] * 2
    assert batches[0].pairs["name"] == "text"


@pytest.mark.gpu
def test_batches_arrive_whole_while_the_gpu_is_far_behind(plan):
    work, sums = torch.randn(4096, 4096, device="cuda"), []
    with fl.Loader(plan, workers=4, device="cuda") as loader:
        for _ in range(loader.epochs):
            for batch in loader:
                for _ in range(5):
                    work @ work
                sums.append(batch.images.sum((1, 2, 3)))
    with fl.Loader(plan, workers=0) as loader:
        expected = [loader.batch(step).images.sum((1, 2, 3)) for step in range(loader.steps)]
    assert torch.equal(torch.stack(sums).cpu(), torch.stack(expected))


@pytest.mark.gpu
def test_the_workers_buffers_are_pinned_so_that_no_host_copy_is_made(plan, monkeypatch):
    copied, pin = [], torch.Tensor.pin_memory
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda t: copied.append(t.ndim) or pin(t))
    with fl.Loader(plan, workers=2, device="cuda") as loader:
        devices = {batch.images.device.type for _ in range(8) for batch in loader}
    assert devices == {"cuda"}
    assert 4 not in copied


@pytest.mark.parametrize(("local", "current", "index"), [(0, 2, 2), (1, 0, 1), (5, 0, 1)])
def test_cuda_is_the_device_that_this_rank_has_set_or_else_its_own(
    monkeypatch, local, current, index
):
    monkeypatch.setenv("LOCAL_RANK", str(local))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
    assert find_device("cuda") == torch.device("cuda", index)
    assert find_device("cuda:3") == torch.device("cuda", 3)


@pytest.mark.parametrize("status", [0, 801])
def test_a_shelf_is_offered_once_on_another_thread_and_unpinned_only_if_taken(monkeypatch, status):
    threads, cudart = [], Mock()
    cudart.cudaHostRegister = lambda *_: threads.append(threading.current_thread()) or status
    monkeypatch.setattr(torch.cuda, "cudart", lambda: cudart)
    monkeypatch.setattr(torch.cuda, "Stream", Mock())
    monkeypatch.setattr(torch.cuda, "set_device", Mock())
    transfer, block = Transfer(torch.device("cuda", 0)), SharedBlock(4096)
    transfer.pin(block)
    transfer.pin(block)
    transfer.close()
    assert [thread.is_alive() for thread in threads] == [False]
    assert cudart.cudaHostUnregister.call_count == (status == 0)


@pytest.mark.gpu
def test_where_the_shelf_cannot_be_pinned_batches_still_arrive_and_kernels_run(plan, monkeypatch):
    monkeypatch.setattr("feedline.loader.workers.transfer._PORTABLE", 1 << 30)  # no such flag
    with fl.Loader(plan, workers=2, device="cuda") as loader:
        total = next(iter(loader)).images.sum().item()
    assert total == fl.Loader(plan, workers=0).batch(0).images.sum()


@pytest.mark.gpu
def test_sparse_expanded_and_empty_tensors_arrive_too():
    odd = [torch.eye(3).to_sparse(), torch.arange(3.0).expand(4, 3), torch.empty(0, 4)]
    for before, after in zip(odd, Transfer(find_device("cuda"))(odd), strict=True):
        assert after.is_cuda
        assert torch.equal(after.to_dense().cpu(), before.to_dense())
