import errno
import gc
import multiprocessing
import os
import pickle
import shutil
import signal
from functools import partial
from itertools import count

import numpy as np
import pytest
import torch

import feedline as fl
from feedline.storage.concurrency import on_threads
from feedline.storage.disk_cache import DiskCache, account, space, upkeep
from feedline.storage.place import Place
from tests.loader.test_promises_all_tasks import samples
from tests.storage.archive_files import noise
from tests.training.parts import plan_keys, write_colours

pytestmark = pytest.mark.usefixtures("own_cache")
BOUND = 2_000_000
FORK = multiprocessing.get_context("fork")


def data_of(key):
    return noise(20_000 + key % 7, key)


def fill(cache, dataset, keys=range(120), origin=None):
    return [key for key in keys if cache.put(dataset, key, data_of(key), origin)]


def kept(cache, dataset, keys=range(120), origin=None):
    found = {key: data for key in keys if (data := cache.get(dataset, key, origin)) is not None}
    assert all(data == data_of(key) for key, data in found.items())
    return list(found)


def on_disk():
    """As `du` counts."""
    return sum(512 * path.lstat().st_blocks for path in [space.root(), *space.root().rglob("*")])


def in_processes(*works):
    processes = [FORK.Process(target=work) for work in works]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_entries_outlive_the_job_and_can_be_dropped():
    assert fill(DiskCache(), "a", range(3)) == [0, 1, 2]
    cache = pickle.loads(pickle.dumps(DiskCache()))
    cache.drop("a", 1)
    assert kept(cache, "a") == [0, 2]
    assert [cache.has("a", key) for key in range(3)] == [True, False, True]
    assert kept(pickle.loads(pickle.dumps(cache)), "b") == []


def test_a_cache_that_is_off_touches_no_file(own_cache):
    cache = DiskCache(0)
    assert fill(cache, "a") == kept(cache, "a") == []
    assert (cache.can_fit(1), cache.bound, own_cache.exists()) == (False, 0, False)


@pytest.mark.parametrize(("free", "bound"), [(10**12, 50 * 10**9), (8 * 10**9, 2 * 10**9)])
def test_the_default_bound_is_50_gb_or_a_quarter_of_the_free_space(monkeypatch, free, bound):
    usage = shutil.disk_usage(".")._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    assert DiskCache().bound == bound


@pytest.mark.parametrize("size", [0, 1, 4088, 4089, 50_000])
def test_the_bound_counts_real_blocks(size):
    cache = DiskCache(BOUND)
    assert not all(cache.put("a", key, bytes(size)) for key in range(600))
    assert 0.9 * BOUND < on_disk() <= BOUND


def test_a_full_cache_keeps_what_it_has_and_so_hits_its_share():
    cache, hits = DiskCache(BOUND), []
    for epoch in range(3):
        order = np.random.default_rng(epoch).permutation(360).tolist()
        hits.append(set(kept(cache, "a", order)))
        fill(cache, "a", order)
    assert hits[1] == hits[2]
    assert 0.24 < len(hits[1]) / 360 < 0.28


@pytest.mark.parametrize("harm", [lambda d: d[:-1], lambda d: b"", lambda d: d[:9] + b"?" + d[10:]])
def test_a_damaged_entry_is_a_miss_and_can_be_put_again(harm):
    fill(cache := DiskCache(), "a", [1, 2])
    for file in space.root().glob("data/*/*/*"):
        file.write_bytes(harm(file.read_bytes()))
    assert kept(cache, "a", [1]) == []
    assert fill(cache, "a", [1, 2]) == kept(cache, "a") == [1, 2]


def test_an_entry_that_is_read_while_it_is_written_is_kept(monkeypatch):
    cache, other, write, seen = DiskCache(), DiskCache(), os.write, []

    def read_first(descriptor, data):
        if len(data) > len(data_of(1)):  # the entry, not the ledger
            seen.append(other.get("a", 1))
        return write(descriptor, data)

    monkeypatch.setattr(os, "write", read_first)
    assert fill(cache, "a", [1]) == kept(other, "a") == [1]
    assert seen == [None]


def test_only_datasets_that_no_job_uses_make_way_and_the_longest_unused_first():
    for age, dataset in enumerate(["live", "old", "recent"]):
        fill(DiskCache(BOUND), dataset, range(25))
        os.utime(DiskCache().use(dataset), (age, age))
    other, cache = DiskCache(BOUND), DiskCache(BOUND)
    other.use("live")
    gc.collect()
    assert len(fill(cache, "new", range(30))) == 30
    left = {each.dataset: each.entries for each in upkeep.kept_datasets()}
    assert left["old"] < left["recent"] == left["live"] == 25
    assert len(fill(cache, "new")) > 55
    assert {each.dataset for each in upkeep.kept_datasets()} == {"live", "new"}
    assert len(kept(other, "live")) == 25
    assert on_disk() <= BOUND


def test_each_job_keeps_to_its_own_bound():
    large, small = DiskCache(BOUND), DiskCache(BOUND // 4)
    assert len(fill(large, "a", range(50))) == 50
    assert fill(small, "b") == []
    assert len(kept(small, "a")) == 50
    del large, small
    gc.collect()
    assert len(fill(DiskCache(BOUND // 4), "b")) > 15
    assert on_disk() <= BOUND // 4


def test_room_is_made_only_for_what_could_fit():
    fill(DiskCache(BOUND), "idle", range(50))
    gc.collect()
    assert not (cache := DiskCache(BOUND)).can_fit(BOUND)
    assert upkeep.kept_datasets()[0].entries == 50
    assert cache.can_fit(BOUND - 100_000)
    assert cache.put("a", 0, bytes(BOUND - 100_000))


def test_the_entries_of_a_replaced_object_make_way_for_its_new_ones():
    cache, old, new = DiskCache(BOUND), Place("s3://b/a", "1", 0, 9), Place("s3://b/a", "2", 0, 9)
    fill(cache, "a", range(5), Place("s3://b/other", "1", 0, 9))
    before = len(fill(cache, "a", origin=old))
    assert len(fill(cache, "a", range(200, 320), new)) >= before - 1
    assert kept(cache, "a", origin=old) == []
    assert len(kept(cache, "a", origin=Place("s3://b/other", "1", 0, 9))) == 5
    assert on_disk() <= BOUND


def test_a_replaced_loose_object_takes_the_place_of_its_old_version():
    cache = DiskCache(BOUND)
    for key in range(200):
        assert cache.put("a", key, data_of(key), Place("s3://b/1.jpg", str(key)))
    assert cache.get("a", 199, Place("s3://b/1.jpg")) == data_of(199)
    assert cache.get("a", 198, Place("s3://b/1.jpg")) is None


def test_threads_and_forked_processes_share_the_entries_and_the_bound():
    fill(cache := DiskCache(BOUND), "a", range(3))

    def work():
        order = np.random.default_rng(os.getpid() % 2).permutation(200).tolist()
        list(on_threads(lambda key: kept(cache, "a", [key]) or fill(cache, "a", [key]), order, 4))

    assert in_processes(work, work, work) == [0, 0, 0]
    fill(later := DiskCache(BOUND), "a", range(200, 300))
    assert len(kept(later, "a", range(300))) > 75
    assert on_disk() <= BOUND


def test_a_kill_at_any_write_leaves_a_sound_cache_within_its_bound():
    bound = 250_000

    def work(dataset, last):
        calls = count()

        def dying(call):
            def counted(*given):
                if next(calls) == last:
                    if call is write:
                        write(given[0], given[1][: len(given[1]) // 2])
                    os.kill(os.getpid(), signal.SIGKILL)
                return call(*given)

            return counted

        write = os.write
        os.write, os.unlink, os.mkdir = map(dying, (os.write, os.unlink, os.mkdir))
        fill(DiskCache(bound), dataset, range(12))

    for last in range(0, 70, 3):
        upkeep.clear()
        fill(DiskCache(bound), "idle", range(4))
        assert in_processes(lambda: work(f"killed {last}", last)) == [-9]  # noqa: B023
        assert on_disk() <= bound
        kept(DiskCache(bound), f"killed {last}", range(12))
        assert len(fill(DiskCache(bound), f"next {last}", range(12))) >= 5  # of 8
        assert on_disk() <= bound


@pytest.mark.parametrize("bound", [120_000, BOUND])
def test_two_jobs_of_two_ranks_share_the_cache_while_one_is_killed(bucket, tmp_path, bound):
    url = bucket.upload(folder := write_colours(tmp_path / "colours") / "train")

    def batches(path, seed, rank):
        plan = fl.Plan(**plan_keys(path, seed=seed))
        how = {"workers": 0, "cache": 0, "disk_cache": bound, "rank": rank, "world_size": 2}
        with fl.Loader(plan, **how) as loader:
            yield from (samples(batch) for _ in range(loader.epochs) for batch in loader)

    def job(seed, rank):
        torch.set_num_threads(1)
        pairs = zip(batches(url, seed, rank), batches(folder, seed, rank), strict=True)
        for step, (remote, local) in enumerate(pairs):
            assert remote == local
            if seed == 1 and step == rank:
                os.kill(os.getpid(), signal.SIGKILL)

    ranks = [partial(job, seed, rank) for seed in range(2) for rank in range(2)]
    assert in_processes(*ranks) == [0, 0, -9, -9]
    assert on_disk() <= bound
    bucket.proxy.forget()
    assert in_processes(ranks[0]) == [0]
    assert bool(bucket.proxy.requests("GET")) == (bound < BOUND)


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_disk_that_takes_no_more_gets_one_warning_and_is_still_read(monkeypatch, caplog, number):
    fill(cache := DiskCache(BOUND), "a", range(3))

    def refuse(*_):
        raise OSError(number, os.strerror(number))

    def worker():
        fill(inherited, "a", range(3, 9))
        os._exit(len(caplog.records))

    inherited = pickle.loads(pickle.dumps(cache))
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", refuse)
        assert fill(cache, "a", range(3, 9)) == []
        assert kept(cache, "a") == [0, 1, 2]
        assert in_processes(worker) == [1]
    assert [os.strerror(number) in line for line in caplog.messages] == [True]
    assert cache.can_fit(1)
    assert fill(cache, "a", range(3, 9)) == list(range(3, 9))


def test_a_cache_folder_that_cannot_be_made_gets_one_warning(own_cache, caplog):
    own_cache.touch()
    cache = DiskCache()
    assert fill(cache, "a", range(3)) == kept(cache, "b") == []
    assert not cache.can_fit(1)
    assert ["FEEDLINE_CACHE_DIR" in line for line in caplog.messages] == [True]


def test_the_last_of_the_disk_is_left_for_checkpoints(monkeypatch, caplog):
    usage = shutil.disk_usage(".")._replace(total=10**12, free=10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    assert fill(DiskCache(BOUND), "a") == []
    assert "nearly full" in caplog.text


@pytest.mark.parametrize("harm", ["clear", "delete", "ledger"])
def test_a_job_goes_on_within_its_bound_whatever_is_removed(own_cache, monkeypatch, harm):
    monkeypatch.setattr(account, "PAUSE", 0)
    before = len(fill(cache := DiskCache(BOUND), "a"))
    if harm == "ledger":
        (space.root() / "ledger").write_bytes(bytes(16))
    else:
        upkeep.clear() if harm == "clear" else shutil.rmtree(own_cache)
        assert kept(cache, "a") == []
    fill(cache, "a", range(120, 240))
    assert before - 1 <= len(kept(cache, "a", range(240))) <= before + 1
    assert on_disk() <= BOUND


def test_clearing_is_safe_while_others_write():
    def write():
        cache = DiskCache(BOUND)
        for _ in range(4):
            fill(cache, "a", range(60))
            kept(cache, "a", range(60))

    assert in_processes(write, write, lambda: [upkeep.clear() for _ in range(30)]) == [0, 0, 0]
    fill(DiskCache(BOUND), "a")
    assert on_disk() <= BOUND


def test_the_cache_works_without_flock(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    held = fill(first := DiskCache(BOUND), "a")
    assert fill(DiskCache(BOUND), "b") == []
    assert kept(first, "a") == held != []
    del first
    gc.collect()
    assert len(fill(DiskCache(BOUND), "b")) > 80
