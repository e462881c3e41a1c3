import gc
import os
import signal
import sys
import threading
import time
from functools import partial

import psutil
import pytest
import torch

import feedline as fl
from tests.loader.toys import Noisy, Troubled, die, eventually, pids, running, same

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these workers are forked")


@pytest.fixture
def no_collector():
    """What is freed during the test is freed by reference counts alone."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def test_kept_batches_and_views_of_them_are_never_overwritten():
    with fl.Loader(Noisy(), batch_size=4, workers=2) as loader:
        keepers = [lambda image: image, lambda image: image[1:], lambda image: image.numpy()[2]]
        kept = [
            (step, keep, keep(batch["image"]))
            for epoch in range(6)
            for step, batch in enumerate(loader, loader.step)
            if step % 4 and (keep := keepers[step % 3])
        ]
    assert len(kept) == 45
    for step, keep, value in kept:
        assert (value == keep(loader.batch(step)["image"])).all()


def test_slots_are_used_again_without_the_garbage_collector(no_collector):
    with fl.Loader(Noisy(400), batch_size=4, workers=2) as loader:
        labels, places = [], []
        for batch in loader:
            labels.append(batch["index"])  # small tensors hold no slot
            places.append(batch["image"].data_ptr())
        block = loader._prefetcher.pool.slot_pool.block
        start = torch.frombuffer(block.buffer, dtype=torch.uint8).data_ptr()
    assert all(start <= place < start + block.size for place in places[6:])
    assert sorted(torch.cat(labels).tolist()) == list(range(400))


class Leaving(Noisy):
    def __init__(self, folder):
        super().__init__(8)
        self.folder = folder

    def __getitem__(self, index):
        (self.folder / str(index)).touch()
        return super().__getitem__(index)


def test_the_same_workers_work_ahead_across_epochs_and_stages(tmp_path):
    stages = [{"epochs": 2, "mix": {"a": 1}}, {"epochs": 2, "mix": {"b": 1}, "batch_size": 8}]
    datasets = {"a": Noisy(16), "b": Leaving(tmp_path)}
    with fl.Loader(datasets, batch_size=4, stages=stages, workers=2) as loader:
        batches = [*loader, *loader]
        assert eventually(lambda: len(list(tmp_path.iterdir())) == 8)
        batches += [*loader, *loader, *loader]
    assert len(batches) == 10
    assert len(pids(batches)) == 2
    assert all(same(batch, loader.batch(step)) for step, batch in enumerate(batches))


def test_jumps_and_breaks_give_the_right_batches_and_lose_no_slot(no_collector):
    with fl.Loader(Noisy(), batch_size=4, workers=2) as loader:
        seen = []
        for step in [0, 10**7, 3, 4, 2, 900, 0] * 5:
            loader.step = step
            for later in range(2):
                seen.append({"pid": (batch := next(iter(loader)))["pid"]})
                assert same(batch, loader.batch(step + later))
        assert len(pids(seen)) == 2
        del batch
        list(loader), list(loader)
        pool = loader._prefetcher.pool
        held = sum(job.slot is not None for job in pool._jobs.values())
        assert (
            len(pool.slot_pool._free) + held
            == pool.slot_pool.block.size // pool.slot_pool.slot_bytes
        )


def test_a_very_deep_prefetch_does_not_jam():
    with fl.Loader(range(3000), batch_size=2, workers=1, prefetch=1500) as loader:
        assert torch.equal(next(iter(loader)), loader.batch(0))


def test_a_worker_that_dies_is_replaced_and_the_batches_stay_the_same(tmp_path, caplog):
    with fl.Loader(Troubled(die, tmp_path / "once"), batch_size=4, workers=2) as loader:
        batches = list(loader)
        assert "killed by SIGKILL on data:7" in caplog.text
        for _ in range(3):  # now from outside, and all at once
            for worker in loader._prefetcher.pool._workers:
                worker.process.kill()
            batches += loader
    assert len(batches) == 40
    assert all(same(batch, loader.batch(step)) for step, batch in enumerate(batches))


@pytest.mark.parametrize(
    ("trouble", "timeout", "message"),
    [
        (die, 600, "killed by SIGKILL on data:7, for step 1, as did the one before"),
        (partial(sys.exit, 3), 600, "exited with 3 on data:7"),
        (partial(time.sleep, 600), 1, "hung for 1 s on data:7, for step 1"),
    ],
)
def test_dying_twice_or_hanging_names_the_record(trouble, timeout, message):
    loader = fl.Loader(Troubled(trouble), batch_size=4, workers=2, split="val", timeout=timeout)
    before, batches = set(psutil.Process().children()), []
    with pytest.raises(fl.FeedlineError, match=message):
        batches.extend(loader)
    assert len(batches) == 1
    assert set(psutil.Process().children()) <= before


def test_the_timeout_is_for_a_record_and_not_for_a_batch():
    class Slow(list):
        def __getitem__(self, index):
            time.sleep(0.1)
            return index

    with fl.Loader(Slow(range(12)), batch_size=12, workers=1, split="val", timeout=0.8) as loader:
        assert [batch.tolist() for batch in loader] == [list(range(12))]


class TwoArgumentError(LookupError):
    def __init__(self, what, why):
        super().__init__(f"{what} {why}")


def _local_error():
    class LocalError(ZeroDivisionError):
        pass

    return LocalError("out of reach")


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (FileNotFoundError(2, "No such file", "a.jpg"), FileNotFoundError),
        (KeyError("label"), KeyError),
        (TwoArgumentError("cannot", "be pickled"), TwoArgumentError),
        (TypeError(threading.Lock()), TypeError),
        (_local_error(), ZeroDivisionError),
    ],
)
def test_an_error_in_a_worker_keeps_its_type_and_names_the_record(error, kind):
    def trouble():
        raise error

    loader = fl.Loader(Troubled(trouble), batch_size=4, workers=1)
    with pytest.raises(kind) as caught:
        list(loader)
    assert str(caught.value) == str(error)
    assert caught.value.__notes__[0] == "while loading data:7"
    assert "in trouble" in caught.value.__notes__[1]
    assert "data:7" in loader.ids(loader.step)  # the step was not passed over


@pytest.mark.parametrize("ending", ["close", "with", "del"])
def test_closing_leaves_no_process_or_descriptor(ending, no_collector):
    descriptors = psutil.Process().num_fds()
    loader = fl.Loader(Noisy(), batch_size=4, workers=2)
    workers = pids(loader)
    if ending == "close":
        loader.close()
    elif ending == "with":
        with loader:
            pass
    else:
        del loader
    assert len(workers) == 2
    assert not any(map(psutil.pid_exists, workers))
    assert psutil.Process().num_fds() <= descriptors


def test_workers_outlive_stop_signals_and_the_thread_that_started_them():
    with fl.Loader(Noisy(), batch_size=4, workers=2) as loader:
        batches = []
        thread = threading.Thread(target=batches.extend, args=(loader,))
        thread.start()
        thread.join()
        for pid in pids(batches):
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
                os.kill(pid, number)
        assert pids([*loader, *loader]) == pids(batches)
        assert all(map(running, pids(batches)))
