import multiprocessing
import os
import sys

import pytest
import torch

import feedline as fl
from feedline.loader.workers.store import parse_bytes, shared_store
from feedline.media import picture
from feedline.sources.indexing import index
from tests.sources.still_files import settle, write


@pytest.mark.parametrize(
    ("amount", "nbytes"),
    [("8GB", 8 * 10**9), ("512 MiB", 512 << 20), ("1.5g", 15 * 10**8), (0, 0), (2e9, 2 * 10**9)],
)
def test_sizes_are_read_as_people_write_them(amount, nbytes):
    assert parse_bytes(amount) == nbytes


@pytest.mark.parametrize("amount", ["lots", -1, "50%", True, "8", 0.5])
def test_other_sizes_are_refused(amount):
    with pytest.raises(fl.FeedlineError, match="8GB"):
        parse_bytes(amount)


def test_a_loader_that_names_no_size_uses_the_cache_there_is(monkeypatch):
    monkeypatch.setattr("feedline.loader.workers.store._STORES", {})
    assert shared_store(0).cache is None
    assert shared_store(1 << 20) is shared_store(None)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere each rank has its own cache")
def test_the_ranks_of_a_machine_scan_once_and_decode_once(tmp_path, monkeypatch):
    data = settle(write(tmp_path / "data", [f"{c}/{n}.jpg" for c in "ab" for n in range(6)]))
    plan = fl.Plan(task="classify", train=[data], batch_size=12, stages=[{"epochs": 9, "size": 64}])
    context = multiprocessing.get_context("fork")
    scans, reads, together = context.Value("i"), context.Value("i"), context.Barrier(3)

    def counted(function, counter):
        def call(*arguments):
            with counter.get_lock():
                counter.value += 1
            return function(*arguments)

        return call

    monkeypatch.setattr(index.Watch, "__init__", counted(index.Watch.__init__, scans))
    monkeypatch.setattr(picture.ImageFile, "_bytes", counted(picture.ImageFile._bytes, reads))

    def rank(number):
        torch.set_num_threads(1)
        os.environ.update(RANK=str(number), WORLD_SIZE="3", MASTER_PORT=str(os.getppid()))
        together.wait(60)
        with fl.Loader(plan, workers=1, cache="7MB") as loader:
            loader.batch(0)  # between them, the ranks have now decoded every file
            together.wait(60)
            before = reads.value
            assert len([batch for _ in range(9) for batch in loader]) == 9
            assert reads.value == before > 0
            together.wait(60)

    ranks = [context.Process(target=rank, args=(number,)) for number in range(3)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    assert [process.exitcode for process in ranks] == [0, 0, 0]
    assert scans.value == 1
