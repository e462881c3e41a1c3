"""Bad records and failed reads."""

import errno

import pytest

import feedline as fl
from feedline.loader.loader import builder_of
from feedline.storage import local, retrying
from tests.loader.tiny_plans import (
    assert_make_up,
    ids_of,
    loader_of,
    plan_of,
    rest_of,
    write_photos,
)

BAD = "pets:cat/2.jpg"


@pytest.fixture
def pets(tmp_path):
    return write_photos(tmp_path / "pets", cat=5, dog=3)


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-60])


@pytest.mark.parametrize("spoil", [cut_short, lambda file: file.write_bytes(b"")])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_bad_record_is_replaced_from_its_source_and_reported_once(
    pets, tmp_path, caplog, spoil, workers
):
    train = [pets, write_photos(tmp_path / "farm", cow=4)]
    plan = plan_of(train, {"epochs": 6, "transforms": ["random_resized_crop", "mixup"]})
    sound = ids_of(rest_of(fl.Loader(plan, workers=0, cache=0)))
    spoil(pets / "cat/2.jpg")
    with fl.Loader(plan, workers=workers, cache=0) as loader:
        batches = rest_of(loader)
    changes = [pair for pair in zip(sound, ids_of(batches), strict=True) if pair[0] != pair[1]]
    assert [own for own, _ in changes] == [BAD] * 6
    assert {other[:5] for _, other in changes} == {"pets:"}
    assert len(set(changes)) > 1
    assert caplog.text.count("cat/2.jpg") == 1
    names = [loader.classes[label] for batch in batches for label in batch.labels]
    assert names == [id_[5:8] for id_ in ids_of(batches)]


def test_a_crop_that_misses_the_damage_does_not_hide_it(pets):
    cut_short(pets / "cat/2.jpg")
    corner = {"epochs": 9, "transforms": {"random_resized_crop": {"scale": 0.01}}}
    assert BAD not in ids_of(rest_of(loader_of(pets, corner)))


def test_on_error_stop_names_the_file_and_keeps_the_step(pets):
    step = 0 if BAD in loader_of(pets).ids(0) else 1
    cut_short(pets / "cat/2.jpg")
    loader = loader_of(pets, on_error="stop")
    with pytest.raises(fl.FeedlineError, match=r"cat/2\.jpg.*`on_error: replace`"):
        list(loader)
    assert loader.step == step


@pytest.mark.parametrize(("bad", "good", "stops"), [(5, 5, False), (6, 593, True), (6, 594, False)])
def test_the_safety_stop_takes_over_5_records_and_over_1_percent(tmp_path, bad, good, stops):
    folder = write_photos(tmp_path / "pets", cat=1) / "cat"
    for number in range(1, good):
        (folder / f"{number}.jpg").hardlink_to(folder / "0.jpg")
    for number in range(bad):
        (folder / f"bad{number}.jpg").touch()
    loader = loader_of(folder.parent, {"epochs": 1, "transforms": []}, batch_size=bad + good)
    if stops:
        with pytest.raises(fl.FeedlineError, match=r"6 of the 599 records.*`feedline check`"):
            list(loader)
    else:
        assert len(ids_of(loader)) == bad + good


@pytest.mark.parametrize("count", [1, 20])
def test_a_source_with_nothing_but_bad_records_stops(tmp_path, count):
    for file in write_photos(tmp_path / "pets", cat=count).rglob("*.jpg"):
        file.write_text("<html>")
    with pytest.raises(fl.FeedlineError, match="Too many records of pets cannot be decoded"):
        list(loader_of(tmp_path / "pets"))


def test_validation_skips_and_counts_bad_records_each_time(pets, tmp_path, caplog):
    val = write_photos(tmp_path / "held", cat=9)
    for number in range(7):
        (val / f"cat/{number}.jpg").write_bytes(b"")
    loader = loader_of(pets, val=val, split="val", on_error="stop")
    for _ in range(2):
        assert [batch.ids for batch in loader] == [["held:cat/7.jpg"], ["held:cat/8.jpg"]]
        assert loader.ids(1) == loader.batch(1).ids
        assert loader.skipped == 7
    assert caplog.text.count("it is skipped") == 7


def test_a_failed_read_is_retried_and_then_an_error_but_never_a_replacement(pets, monkeypatch):
    loader = loader_of(pets, batch_size=8)
    expected, read, failures = loader.batch(0), local.read, [None, None]

    def flaky(place):
        if place.file.endswith("cat/2.jpg") and failures:
            failures.pop()
            raise OSError(errno.EIO, "Input/output error")
        return read(place)

    monkeypatch.setattr(retrying, "RETRY_WAITS", (0, 0))
    monkeypatch.setattr(retrying, "OUTAGE_WAITS", (0,))
    monkeypatch.setattr(local, "read", flaky)
    assert_make_up([loader.batch(0)], expected)
    assert not failures
    (pets / "cat/2.jpg").unlink()
    with pytest.raises(fl.FeedlineError, match=r"cat/2\.jpg could not be read in 4 tries"):
        list(loader)


def test_a_missing_file_gets_under_half_a_minute_to_come_back(pets, monkeypatch):
    loader, file, slept = loader_of(pets, batch_size=8), pets / "cat/2.jpg", []
    expected = loader.batch(0)
    away = file.rename(pets / "away")
    monkeypatch.setattr(retrying.time, "sleep", slept.append)
    with pytest.raises(fl.FeedlineError, match=r"cat/2\.jpg could not be read"):
        loader.batch(0)
    assert 20 < sum(slept) < 25
    slept.clear()

    def sleep(seconds):
        slept.append(seconds)
        if sum(slept) > 20:
            away.rename(file)

    monkeypatch.setattr(retrying.time, "sleep", sleep)
    assert_make_up([loader.batch(0)], expected)


def test_an_outage_that_ended_before_the_batch_was_wanted_costs_nothing(pets, monkeypatch):
    monkeypatch.setattr(retrying, "RETRY_WAITS", ())
    monkeypatch.setattr(retrying, "OUTAGE_WAITS", ())
    monkeypatch.setattr("feedline.loader.workers.prefetcher.STALE", 0)
    plan = builder_of(loader_of(pets, batch_size=4)).plan
    with fl.Loader(plan, workers=1, cache=0) as loader:
        expected = loader.batch(1)
        file = pets / expected.ids[0].partition(":")[2]
        away, batches = file.rename(pets / "away"), iter(loader)
        next(batches)
        pool = loader._prefetcher.pool
        pool._wait_for(pool._jobs[1])
        away.rename(file)
        assert_make_up([next(batches)], expected)
