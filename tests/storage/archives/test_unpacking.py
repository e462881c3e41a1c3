import gzip
import logging
import shutil

import pytest

from feedline.errors import FeedlineError
from feedline.storage import files, state
from feedline.storage.archives.scanning import Scan
from feedline.storage.archives.unpacking import Unpacked
from feedline.storage.concurrency import on_threads
from feedline.storage.disk_cache import upkeep
from feedline.storage.path import enter
from tests.storage.archive_files import PACKERS, contents, noise, settled, tar_bytes

MEMBERS = {f"{n}.jpg": noise(50_000, n) + bytes(50_000) for n in range(8)}


@pytest.fixture
def file(tmp_path, own_cache):
    return settled(tmp_path / "a.tar", tar_bytes(MEMBERS, compression="gz"))


@pytest.fixture
def passes(monkeypatch):
    made, keeping = [], Unpacked.keeping
    monkeypatch.setattr(Unpacked, "keeping", lambda *given: made.append(1) or keeping(*given))
    return made


def test_a_compressed_tar_is_unpacked_once_and_the_log_says_so(file, passes, caplog):
    caplog.set_level(logging.INFO, "feedline")
    assert contents(file) == contents(file) == MEMBERS
    assert len(passes) == caplog.text.count("a.tar is compressed, so it is unpacked") == 1


@pytest.mark.parametrize("harm", ["clear", "delete", "damage"])
def test_what_goes_from_the_cache_during_a_job_is_restored_once(file, own_cache, passes, harm):
    with state.opening():
        enter(file)
        if harm == "clear":
            upkeep.clear()
        elif harm == "delete":
            shutil.rmtree(own_cache)
        for entry in own_cache.glob("disk/data/*/*/*/*"):
            entry.write_bytes(entry.read_bytes()[::-1])
        read = on_threads(lambda name: files.read_bytes(f"{file}/{name}"), MEMBERS)
        assert list(read) == list(MEMBERS.values())
    assert len(passes) == 2


def test_what_has_gone_between_jobs_is_restored_at_the_opening(file, passes):
    contents(file)
    upkeep.clear()
    with state.opening():
        enter(file)
    assert len(passes) == 2


@pytest.mark.parametrize(
    ("bound", "why"), [(0, "is turned off"), (100_000, "within 100.0 kB"), (700_000, "700.0 kB")]
)
def test_a_tar_that_does_not_fit_says_what_to_do(file, bound, why):
    with pytest.raises(FeedlineError, match=f"a.tar is compressed.*{why}.*larger `disk_cache`"):
        contents(file, bound)
    assert contents(file, 1_000_000) == MEMBERS


def test_a_new_version_takes_the_place_of_the_old(file):
    contents(file, 1_000_000)
    other = dict(reversed(MEMBERS.items()))
    assert contents(settled(file, tar_bytes(other, compression="gz")), 1_000_000) == other


def test_a_folder_within_a_compressed_tar_needs_no_second_unpacking(file, passes):
    settled(file, tar_bytes({"a/1": b"1", "b/2": b"2"}, compression="gz"))
    assert [contents(file / "a"), contents(file / "b")] == [{"1": b"1"}, {"2": b"2"}]
    assert len(passes) == 1


@pytest.mark.parametrize(("bound", "unpacked"), [(0, 0), (1_000_000, 0), (3_000_000, 1)])
def test_a_deflated_video_is_unpacked_into_the_cache_if_it_fits(file, passes, bound, unpacked):
    video = noise(1_500_000)
    settled(file, PACKERS["deflated.zip"]({"a.mp4": video}))
    with state.opening(bound):
        for at in (9, 1_400_000):
            assert files.read_part(f"{file}/a.mp4", at, 99) == video[at : at + 99]
    assert len(passes) == unpacked


def test_gzip_in_several_parts_is_read_whole(file):
    data = tar_bytes(MEMBERS)
    assert contents(settled(file, gzip.compress(data[:999]) + gzip.compress(data[999:]))) == MEMBERS


def test_a_wrong_checksum_at_the_very_end_is_found(file):
    data = bytearray(file.read_bytes())
    data[-6] ^= 1
    with pytest.raises(FeedlineError, match=r"a\.tar is cut short or damaged \(CRC"):
        contents(settled(file, data))


def test_what_was_unpacked_from_bytes_damaged_on_the_way_is_not_served_later(file, monkeypatch):
    packed, read = gzip.compress(tar_bytes(MEMBERS), 0), Scan.read
    settled(file, packed)
    part = MEMBERS["0.jpg"][:8]
    with monkeypatch.context() as patch:
        patch.setattr(Scan, "read", lambda *given: read(*given).replace(part, part[::-1]))
        with pytest.raises(FeedlineError, match="CRC"):
            contents(file)
    assert contents(file) == MEMBERS


def test_a_remote_compressed_tar_costs_its_bytes_once(bucket, file):
    url = bucket.upload(file)
    assert contents(url) == contents(url) == MEMBERS
    assert sum(each.length for each in bucket.proxy.requests("GET")) == file.stat().st_size + 1024
