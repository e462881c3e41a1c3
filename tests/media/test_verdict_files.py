import errno
import multiprocessing
import os
import random

import pytest

from feedline.media import verdict_files
from feedline.media.verdict_files import VerdictFiles

UNKNOWN, ONLY_SOUND = (False, None), (True, None)


@pytest.fixture(autouse=True)
def _small_table(monkeypatch):
    monkeypatch.setattr(verdict_files, "FIRST_BUCKETS", 2)


def key(number):
    return random.Random(number).getrandbits(128)


def entries(number):
    return random.Random(-number).randbytes(number % 7 * 16)


def fill(folder, numbers):
    files = VerdictFiles(folder)
    return [files.put(key(number), entries(number)) for number in numbers]


def found(folder, numbers):
    """Those whose entry points are there. No others may come back."""
    files = VerdictFiles(folder)
    kept = {number: files.get(key(number))[1] for number in numbers}
    assert all(each in (None, entries(number)) for number, each in kept.items())
    return [number for number, each in kept.items() if each is not None]


def test_the_table_grows_to_hold_any_number_of_keys(tmp_path):
    assert all(fill(tmp_path, range(5000)))
    assert found(tmp_path, range(6000)) == list(range(5000))
    assert VerdictFiles(tmp_path).get(key(5000)) == UNKNOWN
    assert (tmp_path / "table").stat().st_size < 5000 * 160


def test_beyond_the_bound_only_verdicts_are_kept_until_the_entries_are_stale(tmp_path, monkeypatch):
    monkeypatch.setattr(verdict_files, "MOST_BYTES", 1000)
    kept = fill(tmp_path, range(100))
    assert 1000 <= (tmp_path / "entries").stat().st_size < 1104
    assert found(tmp_path, range(100)) == list(range(sum(kept)))
    assert VerdictFiles(tmp_path).get(key(99)) == ONLY_SOUND

    os.utime(tmp_path / "entries", (0, 0))
    assert all(fill(tmp_path, range(90, 100)))
    assert found(tmp_path, range(100)) == list(range(90, 100))
    assert VerdictFiles(tmp_path).get(key(1)) == ONLY_SOUND


@pytest.mark.parametrize("name", ["table", "entries"])
@pytest.mark.parametrize("harm", ["cut", "flipped", "noise", "removed"])
def test_damage_loses_records_and_never_alters_one(tmp_path, name, harm):
    fill(tmp_path, range(200))
    data, rng = bytearray((tmp_path / name).read_bytes()), random.Random(0)
    for at in rng.sample(range(len(data)), 100) if harm == "flipped" else ():
        data[at] ^= 1 << rng.randrange(8)
    spoilt = {"cut": data[:1003], "noise": rng.randbytes(len(data))}
    (tmp_path / name).write_bytes(spoilt.get(harm, data))
    if harm == "removed":
        (tmp_path / name).unlink()
    kept = found(tmp_path, range(200))
    assert len(kept) < 200
    assert not any(VerdictFiles(tmp_path).get(key(number))[0] for number in range(200, 400))
    fill(tmp_path, set(range(200)) - set(kept))
    assert len(found(tmp_path, range(200))) == 200


def test_writers_at_once_and_one_that_is_killed_leave_no_wrong_record(tmp_path):
    fork = multiprocessing.get_context("fork").Process
    parts = [range(10**9), range(1500), range(1000, 2500)]
    endless, *others = writers = [fork(target=fill, args=(tmp_path, part)) for part in parts]
    for writer in writers:
        writer.start()
    for writer in others:
        writer.join()
    endless.kill()
    endless.join()
    assert len(found(tmp_path, range(2500))) > 2400


@pytest.mark.parametrize("call", ["write", "pwrite"])
def test_a_full_disk_keeps_what_it_has(tmp_path, monkeypatch, call):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    fill(tmp_path, range(10))
    with monkeypatch.context() as patch:
        patch.setattr(os, call, full)
        assert not any(fill(tmp_path, range(10, 20)))
    assert found(tmp_path, range(20)) == list(range(10))


def test_the_room_for_a_checkpoint_is_left_free(tmp_path, monkeypatch):
    monkeypatch.setattr(verdict_files, "spare", lambda folder: 0)
    assert not any(fill(tmp_path, range(10)))
    assert not any(file.stat().st_size for file in tmp_path.iterdir())


def test_a_read_only_disk_is_read(tmp_path, monkeypatch):
    def read_only(file, flags, mode, open_=os.open):
        if flags & os.O_RDWR:
            raise OSError(errno.EROFS, "Read-only file system")
        return open_(file, flags)

    fill(tmp_path, range(10))
    monkeypatch.setattr(os, "open", read_only)
    assert not any(fill(tmp_path, range(10, 20)))
    assert found(tmp_path, range(20)) == list(range(10))
