import errno
import os
import pickle
import time

import numpy as np
import pytest

from feedline.errors import FeedlineError
from feedline.sources.indexing.index import Watch, stored_index
from feedline.storage import index
from feedline.storage.index import Index
from feedline.system import locks
from tests.system.test_locks import abandon, without_flock

WORDS = ["", "é", "\udcff", "a\nb"]


class Reader:
    """Indexes one settled file, and counts how often it had to be read."""

    def __init__(self, file):
        self.file, self.scans = file, 0
        self.edit("one")

    def edit(self, text):
        self.file.write_text(text)
        os.utime(self.file, (1e9, 1e9))

    def open(self):
        return stored_index(["test", self.file], self.scan)

    def scan(self, watch):
        self.scans += 1
        watch(self.file)
        facts = {"text": self.file.read_text()}
        return Index(facts, words=WORDS, grid=np.eye(3, dtype=np.float32), none=[])


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    return Reader(tmp_path / "labels")


@pytest.mark.parametrize("map_from", [0, 1 << 20])
def test_an_index_is_kept_and_comes_back_whole(reader, monkeypatch, map_from):
    monkeypatch.setattr(index, "MAP_FROM", map_from)
    reader.open()
    found = pickle.loads(pickle.dumps(reader.open()))
    assert (reader.scans, found.facts) == (1, {"text": "one"})
    assert list(found.strings("words")) == found.strings("words")[:] == WORDS
    assert list(found.strings("none")) == []
    assert np.array_equal(found["grid"], np.eye(3))


def test_an_edit_that_keeps_size_and_time_is_noticed(reader):
    reader.open()
    time.sleep(0.02)  # one tick of the kernel's clock
    reader.edit("two")
    assert reader.open().facts == {"text": "two"}


def test_an_index_of_files_just_written_is_not_kept(reader):
    reader.file.touch()
    reader.open(), reader.open()
    assert reader.scans == 2


def test_a_slow_scan_does_not_settle_a_file_edited_as_it_began(reader, monkeypatch):
    reader.file.touch()
    watch, later = Watch(), time.time() + 60
    watch(reader.file)
    monkeypatch.setattr(time, "time", lambda: later)
    assert not watch.settled()


@pytest.mark.parametrize("kept", [0, 10, -9])
def test_a_damaged_index_is_made_again(reader, tmp_path, kept):
    reader.open()
    (file,) = (f for f in (tmp_path / "cache/indexes").iterdir() if f.is_file())
    file.write_bytes(file.read_bytes()[:kept])
    assert (reader.open().facts, reader.scans) == ({"text": "one"}, 2)


def stored_file(tmp_path):
    (file,) = (f for f in (tmp_path / "cache/indexes").iterdir() if f.is_file())
    return file


@pytest.mark.parametrize("map_from", [0, 1 << 20])
def test_a_change_to_any_byte_is_noticed(reader, tmp_path, monkeypatch, caplog, map_from):
    monkeypatch.setattr(index, "MAP_FROM", map_from)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    reader.open()
    file = stored_file(tmp_path)
    data = file.read_bytes()
    for at in range(len(data)):
        file.write_bytes(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        reader.open()
        assert (reader.scans, file.read_bytes()) == (at + 2, data)
    assert f"{file} is damaged" in caplog.text


def test_a_full_disk_is_told_once_and_leaves_nothing(reader, tmp_path, monkeypatch, caplog):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert reader.open().facts == reader.open().facts == {"text": "one"}
    assert caplog.text.count("No space left") == 1
    assert not any(file.is_file() for file in (tmp_path / "cache").rglob("*"))


def test_what_a_killed_writer_left_is_removed_but_not_a_live_ones_file(reader, tmp_path):
    (folder := tmp_path / "cache/indexes/writing").mkdir(parents=True)
    for name in ("dead.1a.partial", "older.partial", "live.2b.partial"):
        (folder / name).touch()
    with locks.waiting(folder / "live.lock"):
        reader.open()
    assert [file.name for file in folder.glob("*.partial")] == ["live.2b.partial"]


def test_a_lock_left_on_another_machine_is_named_and_passed(reader, tmp_path, monkeypatch, caplog):
    without_flock(monkeypatch)
    monkeypatch.setattr(locks, "PATIENCE", 0)
    reader.open()
    file = stored_file(tmp_path)
    claim = abandon(file.parent / "writing" / f"{file.name}.lock", machine="other")
    reader.edit("other")
    assert reader.open().facts == {"text": "other"}
    assert str(claim) in caplog.text


def test_a_worker_accepts_the_same_index_made_again(reader, tmp_path, monkeypatch):
    monkeypatch.setattr(index, "MAP_FROM", 0)
    first = reader.open()
    pickled = pickle.dumps(first)
    stored_file(tmp_path).unlink()
    with pytest.raises(FeedlineError, match="run again"):
        pickle.loads(pickled)
    reader.open()
    assert pickle.loads(pickled).facts == {"text": "one"}


def test_an_index_whose_file_was_cleared_travels_whole(reader, tmp_path, monkeypatch):
    monkeypatch.setattr(index, "MAP_FROM", 0)
    first = reader.open()
    stored_file(tmp_path).unlink()
    assert list(pickle.loads(pickle.dumps(first)).strings("words")) == WORDS


def test_data_opens_without_a_usable_cache_folder(reader, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert reader.open().facts == {"text": "one"}


def test_a_worker_refuses_an_index_that_was_replaced(reader, monkeypatch):
    monkeypatch.setattr(index, "MAP_FROM", 0)
    first = reader.open()
    reader.edit("other")
    reader.open()
    with pytest.raises(FeedlineError, match="changed"):
        pickle.loads(pickle.dumps(first))
