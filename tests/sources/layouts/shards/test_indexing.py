import json
import os
import subprocess
import sys
import threading
from collections import Counter

import pytest
import torch.distributed

import feedline as fl
from feedline.sources.layouts.shards import exchange, indexing, webdataset
from feedline.storage.files import read_bytes
from feedline.storage.index import Index
from tests.sources.shard_files import picture, write_shard, write_shards

#: Each rank's first scan waits for the other's, so neither can do all the work alone.
RANK = """
import json, os, pathlib, sys, time
from feedline.sources.layouts.shards import webdataset
from feedline.sources.recognition import open_source
folder, rank = pathlib.Path(sys.argv[1]), int(os.environ["RANK"])
scanned, scan = [], webdataset._scan
if sys.argv[2] == "group":
    import torch.distributed as d
    d.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
def noting(*arguments):
    scanned.append(arguments[-1].name)
    (folder / f"began{rank}").touch()
    while not (folder / f"began{1 - rank}").exists():
        time.sleep(0.01)
    return scan(*arguments)
webdataset._scan = noting
source = open_source(folder / "set")
print(json.dumps([scanned, list(source.ids), source.labels.tolist()]))
"""


@pytest.fixture
def scanned(monkeypatch):
    names, scan = [], webdataset._scan
    monkeypatch.setattr(webdataset, "_scan", lambda *a: names.append(a[-1].name) or scan(*a))
    return names


@pytest.fixture
def store(monkeypatch):
    """That of a group in which this process is the first of two ranks."""
    store = torch.distributed.HashStore()
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed.distributed_c10d, "_get_default_store", lambda: store)
    for module in (exchange, indexing):
        monkeypatch.setattr(module, "rank_and_world_size", lambda: (0, 2))
    return store


def test_only_new_and_changed_shards_are_scanned(tmp_path, scanned, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    folder = write_shards(tmp_path / "set")
    assert len(fl.open_source(folder)) == len(fl.open_source(folder / "train-*")) == 12
    assert len(scanned) == 3
    write_shard(folder / "train-01.tar", [50])
    write_shard(folder / "train-03.tar", [51])
    (folder / "train-00.tar").unlink()
    source = fl.open_source(folder)
    assert scanned[3:] == ["train-01.tar", "train-03.tar"]
    assert [read_bytes(r.file) for r in source] == [picture(n) for n in (50, 8, 9, 10, 11, 51)]
    assert not any((tmp_path / "cache/indexes/writing").iterdir())


def test_a_shard_that_may_still_be_written_is_scanned_again(tmp_path, scanned):
    write_shard(tmp_path / "0.tar", [0]).touch()
    fl.open_source(tmp_path), fl.open_source(tmp_path)
    assert scanned == ["0.tar", "0.tar"]


def test_a_shard_that_is_cut_short_is_named(tmp_path):
    os.truncate(write_shards(tmp_path) / "train-01.tar", 2048)
    with pytest.raises(fl.FeedlineError, match=r"train-01\.tar is cut short"):
        fl.open_source(tmp_path)


@pytest.mark.parametrize("through", ["folder", "group"])
def test_ranks_divide_the_shards_and_each_gets_them_all(tmp_path, through):
    source = fl.open_source(write_shards(tmp_path / "set", train=8))
    ranks = []
    for rank in range(2):
        cache = tmp_path / f"cache{rank if through == 'group' else ''}"
        variables = {"RANK": str(rank), "WORLD_SIZE": "2", "FEEDLINE_CACHE_DIR": str(cache)}
        command = [sys.executable, "-c", RANK, tmp_path, through]
        ranks.append(subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE))
    try:
        first, second = (json.loads(rank.communicate(timeout=120)[0]) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert first[1:] == second[1:] == [list(source.ids), source.labels.tolist()]
    assert sorted(first[0] + second[0]) == [f"train-0{number}.tar" for number in range(8)]


@pytest.mark.parametrize("other", ["absent", "dead", "failed"])
def test_a_rank_does_what_another_leaves_undone(tmp_path, scanned, store, monkeypatch, other):
    monkeypatch.setattr(exchange, "PATIENCE", 0.1 if other == "dead" else 1e9)
    theirs, claim = exchange.Exchange(store, 1, 2), exchange.Exchange.claim

    def forestalled(self, key):
        if other != "absent":
            claim(theirs, key)
        if other == "failed":
            theirs.finish(key, None)
        return claim(self, key)

    monkeypatch.setattr(exchange.Exchange, "claim", forestalled)
    assert len(fl.open_source(write_shards(tmp_path))) == 12
    assert len(scanned) == 3


def test_a_rank_goes_on_when_the_store_has_ended(tmp_path, store, monkeypatch):
    class Ended:
        def __getattr__(self, name):
            raise torch.distributed.DistNetworkError("Connection was likely closed")

    monkeypatch.setattr(torch.distributed.distributed_c10d, "_get_default_store", Ended)
    assert len(fl.open_source(write_shards(tmp_path))) == 12


@pytest.mark.parametrize("is_shared", [False, True])
def test_an_index_is_sent_in_pieces_unless_all_share_a_folder(tmp_path, monkeypatch, is_shared):
    monkeypatch.setattr(exchange, "CHUNK", 16)
    monkeypatch.setattr(exchange, "BEAT", 0.01)
    store, ranks = torch.distributed.HashStore(), []
    for rank in range(2):
        monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / str(is_shared or rank)))
        ranks.append(exchange.Exchange(store, rank, 2))
    assert [rank.claim("shard") for rank in ranks] == [True, False]
    threading.Timer(0.05, ranks[0].finish, ["shard", Index({}, keys=["a", "b"])]).start()
    ranks[1].wait("shard")
    index = ranks[1].get("shard")
    assert index is None if is_shared else list(index.strings("keys")) == ["a", "b"]


def requested(proxy):
    """The bytes that were asked for, by shard."""
    counts = Counter()
    for request in proxy.requests("GET"):
        counts[request.path.rpartition("/")[2]] += request.length
    return counts


@pytest.mark.parametrize("pattern", ["", "/train-*.tar", "/train-{00..02}.tar"])
def test_a_bucket_costs_its_bytes_once_and_then_a_listing(tmp_path, bucket, pattern):
    folder = write_shards(tmp_path / "set")
    url, local = bucket.upload(folder) + pattern, fl.open_source(folder)
    fl.open_source(url)
    assert requested(bucket.proxy) == {f.name: f.stat().st_size for f in folder.glob("train*")}
    bucket.proxy.forget()
    source = fl.open_source(url)
    assert list(source.ids) == list(local.ids)
    assert [read_bytes(r.file) for r in source] == [read_bytes(r.file) for r in local]
    assert [r.method for r in bucket.proxy.requests() if not r.path.endswith("set")] == ["LIST"]


def test_one_remote_tar_costs_its_bytes_once(tmp_path, bucket):
    file = write_shard(tmp_path / "0.tar", range(20))
    assert fl.open_source(bucket.upload(file)).labels.tolist() == [n % 3 for n in range(20)]
    assert requested(bucket.proxy)["0.tar"] <= file.stat().st_size + 2 * 512  # its kind is told


def test_http_takes_a_range_but_no_star(tmp_path, website):
    url = website.upload(write_shards(tmp_path / "set"))
    source = fl.open_source(url + "/train-{00..02}.tar")
    assert [read_bytes(record.file) for record in source] == [picture(n) for n in range(12)]
    with pytest.raises(fl.FeedlineError, match=r"lacks 1 of its 4 files: train-03\.tar"):
        fl.open_source(url + "/train-{00..03}.tar")
    with pytest.raises(fl.FeedlineError, match=r"cannot be listed.*\{first\.\.last\}"):
        fl.open_source(url + "/train-*.tar")


def test_a_range_needs_no_right_to_list(tmp_path, bucket):
    url = bucket.upload(write_shards(tmp_path / "set"))
    bucket.proxy.fail(403, times=None, method="LIST")
    assert len(fl.open_source(url + "/train-{00..02}.tar")) == 12


def test_no_server_is_asked_for_the_pattern_itself(tmp_path, website):
    url = website.upload(write_shards(tmp_path / "set"))
    fl.open_source(url + "/train-{00..01}.tar")
    website.proxy.forget()
    fl.open_source(url + "/train-{00..01}.tar")
    asked = [(each.method, each.path.rpartition("/")[2]) for each in website.proxy.requests()]
    assert sorted(asked) == [("HEAD", "train-00.tar"), ("HEAD", "train-01.tar")]
