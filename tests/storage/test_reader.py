import json
import os
import shutil

import pytest

import feedline as fl
from feedline.storage import local
from tests.loader.tiny_plans import assert_make_up, loader_of, plan_of, rest_of, write_photos
from tests.sources.still_files import coco_content, jpeg, write


@pytest.fixture
def pets(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    return write_photos(tmp_path / "pets", cat=4, dog=4)


def copying(pets, **how):
    return fl.Loader(plan_of({"path": pets, "local_copy": True}), workers=0, cache=0, **how)


def opened_by(work, monkeypatch):
    files, read = [], local.read
    with monkeypatch.context() as patch:
        patch.setattr(local, "read", lambda place: files.append(place.file) or read(place))
        return work(), [file for file in files if file.endswith(".jpg")]


def test_a_local_copy_spares_later_passes_and_jobs_the_mounted_disk(pets, monkeypatch):
    first, opened = opened_by(lambda: rest_of(copying(pets)), monkeypatch)
    assert len(opened) == 8
    second, opened = opened_by(lambda: rest_of(copying(pets)), monkeypatch)
    assert not opened
    for batches in (first, second):
        for batch, wanted in zip(batches, rest_of(loader_of(pets)), strict=True):
            assert_make_up([batch], wanted)
    assert len(opened_by(lambda: rest_of(copying(pets, disk_cache=0)), monkeypatch)[1]) == 16


@pytest.mark.parametrize("images", [None, "elsewhere", "elsewhere.zip"])
def test_a_local_copy_has_the_images_that_an_annotation_file_names(
    tmp_path, own_cache, monkeypatch, images
):
    file = tmp_path / "coco/annotations/train.json"
    write(tmp_path, {f"{'elsewhere' if images else 'coco/images'}/a.jpg": jpeg()})
    write(tmp_path, {"coco/annotations/train.json": json.dumps(coco_content())})
    if images == "elsewhere.zip":
        shutil.make_archive(tmp_path / "elsewhere", "zip", tmp_path / "elsewhere")
    source = {"path": file, "images": images and tmp_path / images, "local_copy": True}
    plan = plan_of(source, {"epochs": 2, "transforms": []}, task="detect", batch_size=1)
    loader, reads, read = fl.Loader(plan, workers=0, cache=0), [], local.read
    first = loader.batch(0)
    monkeypatch.setattr(local, "read", lambda place: reads.append(place) or read(place))
    assert loader.batch(1).images.equal(first.images)
    assert not reads


def test_a_local_copy_of_a_dataset_of_the_users_is_refused():
    with pytest.raises(fl.FeedlineError, match="`local_copy` goes with `path`"):
        plan_of({"dataset": "own:Photos", "local_copy": True})


def test_a_file_overwritten_between_jobs_is_not_served_from_its_copy(pets):
    before = rest_of(copying(pets))
    file, times = pets / "cat/0.jpg", (pets / "cat/0.jpg").stat()
    file.write_bytes((pets / "dog/1.jpg").read_bytes())
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    after = rest_of(copying(pets))
    assert not all(a.images.equal(b.images) for a, b in zip(before, after, strict=True))
    for batch, wanted in zip(after, rest_of(loader_of(pets)), strict=True):
        assert_make_up([batch], wanted)


def test_bytes_that_were_damaged_on_their_way_into_the_copy_are_read_afresh(
    pets, monkeypatch, caplog
):
    earlier = loader_of(pets)  # while it lives, the files are known to be sound
    expected, read, spoilt = rest_of(earlier), local.read, set()

    def cut_once(place):
        data, version = read(place)
        if place.file in spoilt:
            return data, version
        spoilt.add(place.file)
        return data[: 20 if "cat" in place.file else -200], version

    loader = copying(pets)
    monkeypatch.setattr(local, "read", cut_once)
    for batch, wanted in zip(rest_of(loader), expected, strict=True):
        assert_make_up([batch], wanted)
    assert len(spoilt) == 8
    assert "Bad record" not in caplog.text
