import os
import pickle
import time

import numpy as np
import pytest

from feedline.errors import FeedlineError
from feedline.sources import index
from feedline.sources.index import Index, Watch, stored_index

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
    (file,) = (f for f in (tmp_path / "cache/indexes").iterdir() if not f.suffix)
    file.write_bytes(file.read_bytes()[:kept])
    assert (reader.open().facts, reader.scans) == ({"text": "one"}, 2)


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
