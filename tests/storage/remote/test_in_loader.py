"""Each fault of storage, as a loader with workers meets it."""

import io
import logging
import multiprocessing
import os
import signal
import tarfile
import traceback
import zlib

import pytest
import torch

import feedline as fl
from feedline.storage.disk_cache import space
from feedline.system import waiting
from tests.loader.tiny_plans import plan_of, rest_of, write_photos
from tests.servers.readers import request_process

RECORDS = 48


@pytest.fixture(autouse=True)
def _new_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(waiting, "_quiet_until", 0.0)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("data") / "pets", cat=24, dog=24)


@pytest.fixture(scope="module")
def expected(photos):
    with loader_of(photos, workers=0) as loader:
        return contents(rest_of(loader))


def tar_of(photos, comment=""):
    with tarfile.open(
        fileobj=(out := io.BytesIO()), mode="w", pax_headers={"comment": comment}
    ) as tar:
        tar.add(photos, photos.name)
    return out.getvalue()


def plan_over(path):
    return plan_of([{"path": str(path), "name": "pets"}], {"epochs": 1}, batch_size=4)


def loader_of(path, **options):
    return fl.Loader(plan_over(path), **{"workers": 2, "cache": 0, "disk_cache": 0} | options)


def contents(batches):
    """The id and checksum of each sample of each batch."""
    return [
        [
            [id_, zlib.crc32(image.numpy().tobytes())]
            for id_, image in zip(b.ids, b.images, strict=True)
        ]
        for b in batches
    ]


def warnings_in(caplog):
    return [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING]


def met(store):
    return [each for each in store.proxy.requests() if each.fault]


@pytest.mark.parametrize("fault", [503, 429, "reset", "cut", "stall"])
def test_a_passing_fault_changes_no_batch_and_logs_one_line(store, photos, expected, fault, caplog):
    url = store.put("pets.tar", tar_of(photos))
    store.proxy.delay(0.01)  # so that reads are made ahead
    with loader_of(url, timeout=4 if fault == "stall" else 60) as loader:
        for after in (0, 20):
            store.proxy.fail(fault, after=after, times=1 if fault == "stall" else 6)
        assert contents(rest_of(loader)) == expected
    assert len(met(store)) == (2 if fault == "stall" else 12)
    [line] = [each for each in warnings_in(caplog) if "Waiting" not in each]
    assert url in line
    assert "trying again" in line


def test_faults_while_listing_and_indexing_pass_too(bucket, photos, expected, caplog):
    url = bucket.upload(photos)
    for method, fault in [("HEAD", 503), ("LIST", "cut"), ("LIST", 429), ("GET", "reset")]:
        bucket.proxy.fail(fault, method=method)
    with loader_of(url) as loader:
        assert contents(rest_of(loader)) == expected
    assert len(met(bucket)) == 4
    assert len(warnings_in(caplog)) == 1


@pytest.mark.parametrize(("fault", "cause"), [(503, "503 Service"), ("silence", "nothing came")])
def test_an_outage_longer_than_the_timeout_ends_with_its_cause(bucket, photos, fault, cause):
    bucket.proxy.delay(0.01)
    with loader_of(url := bucket.put("pets.tar", tar_of(photos)), timeout=3) as loader:
        bucket.proxy.fail(fault, times=None, after=10)
        with pytest.raises(fl.FeedlineError, match=f"{url}.*{cause}"):
            rest_of(loader)


def test_the_request_process_may_die_during_an_epoch(bucket, photos, expected):
    bucket.proxy.delay(0.01)
    with loader_of(bucket.put("pets.tar", tar_of(photos))) as loader:
        seen = []
        for batch in loader:
            seen += contents([batch])
            if batch.step == 1:
                request_process().kill()
    assert seen == expected


@pytest.mark.parametrize(
    ("fault", "words"),
    [(403, "sign it again"), (404, "put it back"), ("no ranges", "ignores ranges")],
)
def test_a_lasting_fault_ends_the_run_at_once_and_shows_no_secret(
    website, photos, fault, words, caplog
):
    caplog.set_level(logging.DEBUG, "feedline")
    url = website.put("pets.tar", tar_of(photos))
    signed = url.replace("//", "//me:hidden@") + "?sig=hidden"
    with loader_of(signed) as loader:
        website.proxy.fail(503)
        website.proxy.fail(fault, times=None, after=10)
        with pytest.raises(fl.FeedlineError, match=f"{url}.*{words}") as raised:
            rest_of(loader)
    assert all("sig=hidden" in each.head for each in website.proxy.requests())
    assert len(met(website)) <= 2 * RECORDS  # ahead and on the spot, and no more
    assert "hidden" not in caplog.text + "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("disk_cache", [0, "1GB"])
def test_a_replaced_archive_is_named_and_the_next_opening_reads_it(
    store, photos, expected, disk_cache, tmp_path
):
    url = store.put("pets.tar", tar_of(photos))
    loader_of(url).close()  # so that indexing fills no cache
    others = write_photos(tmp_path / "other" / "pets", cat=24, dog=25)
    with loader_of(url, disk_cache=disk_cache) as loader:
        store.put("pets.tar", tar_of(others, comment="all offsets move" * 100))
        with pytest.raises(fl.FeedlineError, match=f"{url} was replaced"):
            rest_of(loader)
    with loader_of(url, disk_cache=disk_cache) as remote, loader_of(others, workers=0) as local:
        assert contents(rest_of(remote)) == contents(rest_of(local)) != expected


def test_a_replaced_loose_object_is_named(bucket, photos):
    with loader_of(url := bucket.upload(photos)) as loader:
        rest_of(loader)
        bucket.upload(photos / "dog/0.jpg", "pets/cat/3.jpg")
        loader.step = 0
        with pytest.raises(fl.FeedlineError, match=f"{url}/cat/3.jpg was replaced"):
            rest_of(loader)


@pytest.mark.parametrize("disk_cache", [0, "1GB"])
def test_bytes_that_came_damaged_are_fetched_afresh_and_not_kept(
    bucket, photos, expected, disk_cache, caplog
):
    url = bucket.upload(photos)
    with loader_of(url, disk_cache=disk_cache) as loader:
        for name in ("cat/1.jpg", "dog/7.jpg"):
            bucket.proxy.fail("damage", match=name, method="GET")
        assert contents(rest_of(loader)) == expected
    assert len(met(bucket)) == 2
    with loader_of(url, disk_cache=disk_cache) as loader:
        bucket.proxy.forget()
        assert contents(rest_of(loader)) == expected
    assert len(bucket.proxy.requests("GET")) == (0 if disk_cache else RECORDS)
    assert not warnings_in(caplog)


def test_a_second_job_requests_only_the_images_that_were_damaged_on_disk(bucket, photos, expected):
    url = bucket.put("pets.tar", tar_of(photos))

    def requests_of_a_job():
        bucket.proxy.forget()
        with loader_of(url, disk_cache="1GB") as loader:
            assert contents(rest_of(loader)) == expected
        return sum(each.offset > 0 for each in bucket.proxy.requests("GET"))  # 0 tells its kind

    requests_of_a_job()
    assert requests_of_a_job() == 0
    files = [each for each in space.root().rglob("*") if each.is_file()]
    for file in [each for each in files if b"JFIF" in each.read_bytes()][:3]:
        data = bytearray(file.read_bytes())
        data[-40] ^= 1  # which would still decode
        file.write_bytes(data)
    assert [requests_of_a_job(), requests_of_a_job()] == [3, 0]


def run_rank(url, rank, pipe):
    """Sends its first batch, waits for a word, and sends the rest."""
    os.setpgid(0, 0)
    torch.set_num_threads(1)  # its parent's threads did not survive the fork
    with loader_of(url, workers=1, disk_cache="1GB", rank=rank, world_size=2) as loader:
        batches = iter(loader)
        pipe.send(contents([next(batches)]))
        pipe.recv()
        pipe.send(contents(batches))


def test_two_jobs_of_two_ranks_share_a_disk_cache_while_one_is_killed(bucket, photos, expected):
    url, context = bucket.upload(photos), multiprocessing.get_context("fork")
    bucket.proxy.delay(0.02)
    ranks, pipes = [], []
    try:
        for rank in (0, 1, 0, 1):
            ours, theirs = context.Pipe()
            ranks.append(context.Process(target=run_rank, args=(url, rank, theirs)))
            ranks[-1].start()
            theirs.close()
            pipes.append(ours)
        first = [pipe.recv() for pipe in pipes]
        for pipe in pipes:
            pipe.send("go on")
        for rank in ranks[2:]:
            os.killpg(rank.pid, signal.SIGKILL)  # with its worker, while that fills the cache
        halves = [first[rank] + pipes[rank].recv() for rank in (0, 1)]
    finally:
        for rank in ranks:
            rank.kill()
            rank.join()
    assert [left + right for left, right in zip(*halves, strict=True)] == expected
    with loader_of(url, disk_cache="1GB") as loader:
        bucket.proxy.forget()
        assert contents(rest_of(loader)) == expected
    assert bucket.proxy.requests("GET") == []
