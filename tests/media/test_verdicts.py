import gc
import itertools
import os
import pickle
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.errors import BadRecordError
from feedline.media import image, verdict_files, verdicts
from feedline.media.cache import SMALLEST, PixelCache
from feedline.media.header import VerifiedHeaders
from feedline.media.picture import ImageFile, MediaStore
from feedline.media.verdicts import Verdicts
from feedline.system.memory import SharedBlock
from tests.media.jpeg_files import noisy

CHECKED, SOUND, ENTERED = "checked", "known to be sound", "with entry points"


@pytest.fixture
def visits(monkeypatch):
    """How each JPEG was decoded."""
    seen, decode = [], image.decode_jpeg

    def spy(data, header, file, scale, region, entries):
        seen.append(CHECKED if entries is None else ENTERED if entries else SOUND)
        return decode(data, header, file, scale, region, entries)

    monkeypatch.setattr(image, "decode_jpeg", spy)
    return seen


@pytest.fixture
def photo(tmp_path):
    (file := tmp_path / "photo.jpg").write_bytes(noisy())
    return file


def new_job(folder, memory=1 << 20):
    kept = Verdicts(folder, PixelCache(SharedBlock(memory)))
    return MediaStore(verified=VerifiedHeaders(SharedBlock(VerifiedHeaders.BYTES)), verdicts=kept)


def visit(file, store):
    pixels = ImageFile(str(file), store).pixels(1, lambda: (30, 40, 60, 70))
    assert np.array_equal(pixels[40:70, 30:60], np.asarray(Image.open(file))[40:70, 30:60])


@pytest.mark.parametrize(("progressive", "later"), [(False, ENTERED), (True, SOUND)])
def test_a_second_job_checks_neither_a_file_nor_its_copy(photo, visits, progressive, later):
    photo.write_bytes(noisy(progressive=progressive))
    for file in (photo, photo, shutil.copy(photo, photo.with_name("copy.jpg"))):
        visit(file, new_job(photo.parent / "kept"))
    assert visits == [CHECKED, later, later]


def test_a_file_edited_behind_its_size_and_date_is_checked_again(photo):
    visit(photo, new_job(folder := photo.parent / "kept"))
    data, before = photo.read_bytes(), photo.stat()
    photo.write_bytes(data[:-400] + b"\xff\xd9" + data[-398:])
    os.utime(photo, ns=(before.st_atime_ns, before.st_mtime_ns))
    for _ in range(2):
        with pytest.raises(BadRecordError, match="cut short"):
            visit(photo, new_job(folder))


def test_without_a_usable_folder_the_workers_of_a_job_share_entry_points(photo, visits):
    first = new_job(photo / "kept")
    visit(photo, first)
    visit(photo, pickle.loads(pickle.dumps(first)))
    visit(photo, new_job(photo / "kept"))
    assert visits == [CHECKED, ENTERED, CHECKED]


def test_without_room_for_entry_points_a_verdict_still_lasts(photo, visits, monkeypatch):
    monkeypatch.setattr(verdict_files, "MOST_BYTES", 1)
    folder = photo.parent / "kept"
    new_job(folder).verdicts.put(1 << 100, 10**5, b"12345678")
    for _ in range(2):
        visit(photo, new_job(folder, memory=SMALLEST // 4))
    roomy = new_job(folder)
    for _ in range(2):
        visit(photo, roomy)
    assert visits == [CHECKED, SOUND, CHECKED, ENTERED]


def test_a_running_job_goes_on_when_the_folder_is_cleared(photo, visits, monkeypatch):
    monkeypatch.setattr(verdicts, "REOPEN", -1)
    visit(photo, store := new_job(folder := photo.parent / "kept"))
    shutil.rmtree(folder)
    visit(photo, store)
    visit(photo, new_job(folder))
    assert visits == [CHECKED, CHECKED, ENTERED]


@pytest.mark.parametrize(("seconds", "is_used"), [(1e-5, True), (1e-2, False)])
def test_a_disk_that_costs_more_than_it_saves_is_left_alone(
    tmp_path, monkeypatch, seconds, is_used
):
    clock = itertools.count(1, seconds)
    monkeypatch.setattr(verdicts, "time", SimpleNamespace(monotonic=clock.__next__))
    kept, digests = new_job(tmp_path).verdicts, [number << 64 | number for number in range(1, 101)]
    for digest in digests:
        kept.put(digest, 10**5, b"12345678")
    assert (new_job(tmp_path).verdicts.get(digests[-1], 10**5) is not None) == is_used
    assert kept.get(digests[-1], 10**5) == b"12345678"


@pytest.mark.parametrize("cache", [0, "16MB"])
def test_a_second_loader_has_the_same_batch_from_what_workers_kept(
    tmp_path, monkeypatch, visits, cache
):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    for number in range(6):
        (file := tmp_path / f"data/{number % 2}/{number}.jpg").parent.mkdir(
            parents=True, exist_ok=True
        )
        file.write_bytes(noisy(number))
    before = sorted((tmp_path / "data").rglob("*"))
    stage = {"steps": 1, "size": 16, "transforms": ["random_resized_crop"]}
    plan = fl.Plan(task="classify", batch_size=6, train=str(tmp_path / "data"), stages=[stage])
    with fl.Loader(plan, workers=1, cache=cache) as loader:
        first = next(iter(loader)).images.clone()
    gc.collect()
    with fl.Loader(plan, workers=0, cache=0) as loader:
        assert loader.batch(0).images.equal(first)
    assert visits == [ENTERED] * 6
    assert (tmp_path / "cache/verdicts/entries").stat().st_size
    assert sorted((tmp_path / "data").rglob("*")) == before
