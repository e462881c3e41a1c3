import errno
import gc
import os
import threading
import time
from collections import Counter

import pytest
from PIL import Image

import feedline as fl
from feedline.loader.building.builder import LocalBuffer
from feedline.storage import local, read_ahead
from feedline.storage.concurrency import WaitMeter
from tests.loader import test_promises_all_tasks as tasks
from tests.loader.tiny_plans import assert_make_up, loader_of, plan_of, rest_of, write_photos
from tests.tasks.sequence_plans import write_videos


@pytest.fixture
def pets(tmp_path):
    return write_photos(tmp_path / "pets", cat=30, dog=30)


@pytest.fixture
def slow(monkeypatch):
    """Any read counts as one that had to wait."""
    monkeypatch.setattr(WaitMeter, "is_slow", lambda self, waited: True)


@pytest.fixture
def reads(monkeypatch):
    """Each whole file that is read from now on, and whether that was on the spot."""
    made, read = [], local.read

    def noted(place):
        if place.length < 0:
            made.append((place.file, threading.current_thread() is threading.main_thread()))
        return read(place)

    monkeypatch.setattr(local, "read", noted)
    return made


def on_the_spot(reads):
    return [file for file, is_main in reads if is_main]


@pytest.mark.parametrize(
    "transforms", [["flip"], ["random_resized_crop", {"mixup": {"p": 0.5}}, "cutmix"]]
)
def test_once_a_read_has_waited_all_others_are_made_ahead(pets, slow, reads, transforms):
    stage = {"epochs": 2, "transforms": transforms}
    expected = [loader_of(pets, stage).batch(step) for step in (0, 14, 29)]
    reads.clear()
    batches = rest_of(loader_of(pets, stage))
    assert len(on_the_spot(reads)) <= (1 if len(transforms) == 1 else 4)  # the first sample's
    for batch in expected:
        assert_make_up([batches[batch.step]], batch)


@pytest.mark.parametrize("chance", [1, 0.5])
def test_a_mosaics_partners_are_foreseen_and_no_others(tmp_path, slow, reads, chance):
    tasks.detect(tmp_path)
    stage = {"steps": 12, "size": 32, "transforms": [{"mosaic": {"p": chance}}, "affine", "mixup"]}
    loader = loader_of(tmp_path / "a", stage, task="detect")
    builder = loader._builder
    for step in range(12):
        for draw in builder.stream.draws(step):
            (foreseen,) = builder.files(step, [draw])
            reads.clear()
            builder.make(step, [draw], LocalBuffer())
            assert sorted(file for file, _ in reads) == sorted(set(foreseen))  # each once


def test_masks_are_read_ahead_with_their_pictures(tmp_path, slow, reads):
    for photo in write_photos(tmp_path, images=12).glob("images/*"):
        (tmp_path / "masks").mkdir(exist_ok=True)
        Image.new("L", Image.open(photo).size, 1).save(tmp_path / f"masks/{photo.stem}.png")
    loader = loader_of(tmp_path, {"epochs": 4}, task="segment")
    reads.clear()
    rest_of(loader)
    assert len(on_the_spot(reads)) <= 2 < len(reads)


def test_the_chosen_frames_of_a_clip_are_read_ahead(tmp_path, slow, reads):
    write_videos(tmp_path, 9, 12, 7)
    stage = {"epochs": 4, "transforms": [{"clip": {"frames": 3, "sampling": "random"}}, "resize"]}
    loader = loader_of(tmp_path, stage, task="inpaint", batch_size=2)
    rest_of(loader)
    assert len(on_the_spot(reads)) <= 3 + 2 < len(reads)  # the first clip, and the others' sizes


def test_what_the_cache_holds_costs_no_system_call(pets, slow, reads, monkeypatch):
    with fl.Loader(plan_of(pets, {"epochs": 4}), workers=0, cache="8MB") as loader:
        for _ in range(2):
            list(loader)
        time.sleep(0.1)  # for reads that were begun before their files were cached
        reads.clear()
        monkeypatch.setattr(os, "stat", lambda *arguments, **more: reads.append(arguments))
        assert len(list(loader)) == 15
        monkeypatch.undo()
    assert not reads


def test_a_fast_disk_starts_no_thread(pets, reads, monkeypatch):
    monkeypatch.setattr(WaitMeter, "is_slow", lambda self, waited: False)
    rest_of(loader_of(pets))
    assert Counter(Counter(on_the_spot(reads)).values()) == {2: 60}


def test_no_more_than_the_bound_is_read_ahead(pets, slow, reads, monkeypatch):
    monkeypatch.setattr(read_ahead, "MOST_BYTES", 10_000)
    smallest = min(file.stat().st_size for file in pets.glob("*/*"))
    loader = loader_of(pets)
    for count, _ in enumerate(loader, 1):
        assert len(reads) - 4 * count <= 10_000 // smallest + 1


def test_a_read_that_fails_ahead_is_made_again_in_its_turn(pets, slow, monkeypatch, caplog):
    expected, read = rest_of(loader_of(pets)), local.read

    def failing_ahead(place):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.ENOENT, "No such file or directory")
        return read(place)

    monkeypatch.setattr(local, "read", failing_ahead)
    for batch, wanted in zip(rest_of(loader_of(pets)), expected, strict=True):
        assert_make_up([batch], wanted)


@pytest.mark.parametrize("split", ["train", "val"])
def test_workers_that_read_ahead_give_the_same_batches_wherever_the_loader_is_moved(
    pets, slow, split
):
    plan = plan_of({"path": pets, "holdout": 20}, {"epochs": 9}, batch_size=2)
    plain = fl.Loader(plan, split=split, workers=0, cache=0)
    with fl.Loader(plan, split=split, workers=2, cache=0) as loader:
        for step in (0, 95, 7):
            if split == "train":
                loader.step = step
            for batch in loader:
                assert_make_up([batch], plain.batch(batch.step))
        assert loader._prefetcher.pool.reads_ahead


def test_workers_know_their_coming_steps_and_read_no_file_of_anothers(pets, slow, monkeypatch):
    log, read = pets.parent / "reads", local.read

    def noted(place):
        with log.open("a") as stream:
            print(place.file, threading.current_thread() is threading.main_thread(), file=stream)
        return read(place)

    loader = fl.Loader(plan_of(pets, {"epochs": 1}, batch_size=1), workers=2, cache=0)
    monkeypatch.setattr(local, "read", noted)
    with loader:
        assert len(list(loader)) == 60
    made = [line.split() for line in log.read_text().splitlines()]
    assert len({file for file, _ in made}) == len(made) == 60
    assert sum(is_main == "True" for _, is_main in made) == 2


def test_files_far_larger_than_usual_keep_to_the_bound_from_the_start(
    pets, slow, reads, monkeypatch
):
    for file in pets.glob("*/*"):
        os.truncate(file, 2 << 20)  # zeros after a JPEG's end do no harm
    monkeypatch.setattr(read_ahead, "MOST_BYTES", 8 << 20)
    loader = loader_of(pets, batch_size=2)
    next(iter(loader))
    time.sleep(0.2)  # for the reads that were begun
    assert len(reads) <= 1 + 4


def test_files_that_the_cache_no_longer_serves_are_read_ahead_again(tmp_path, slow, reads):
    for n in range(600):
        (tmp_path / f"pets/{n % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (64, 64), (n % 256, n // 256, 0)).save(tmp_path / f"pets/{n % 2}/{n}.jpg")
    stages = [{"epochs": 1, "size": size, "transforms": ["resize"]} for size in (8, 64)]
    plan = fl.Plan(task="classify", train=[tmp_path / "pets"], stages=stages, batch_size=8)
    with fl.Loader(plan, workers=0, cache="32MB") as loader:
        list(loader)
        reads.clear()
        list(loader)
    assert len(reads) > 500  # at another scale
    assert len(on_the_spot(reads)) < 20


def test_the_threads_of_a_closed_loader_end(pets, slow):
    before = set(threading.enumerate())
    with loader_of(pets) as loader:
        next(iter(loader))
        threads = [t for t in set(threading.enumerate()) - before if t.name != "feedline-waits"]
    gc.collect()
    assert threads
    for thread in threads:
        thread.join(10)
        assert not thread.is_alive()
