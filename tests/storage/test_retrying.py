import errno
import os

import pytest

import feedline as fl
from feedline.storage import local, retrying
from feedline.system import waiting
from tests.loader.tiny_plans import assert_make_up, plan_of, rest_of, write_photos


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.setattr(waiting, "_quiet_until", 0.0)
    return plan_of(write_photos(tmp_path / "pets", cat=6, dog=6))


def fail(monkeypatch, is_down, number=errno.EIO):
    read = local.read

    def failing(place):
        if is_down():
            raise OSError(number, os.strerror(number))
        return read(place)

    monkeypatch.setattr(local, "read", failing)


@pytest.mark.parametrize("number", [errno.EIO, errno.ESTALE])
def test_a_network_disks_errors_are_retried_for_nearly_the_whole_timeout(plan, monkeypatch, number):
    loader, slept = fl.Loader(plan, workers=0, cache=0, timeout=300), []
    fail(monkeypatch, lambda: True, number)
    monkeypatch.setattr(retrying.time, "sleep", slept.append)
    monkeypatch.setattr(retrying.time, "monotonic", lambda: sum(slept))
    with pytest.raises(fl.FeedlineError, match=rf"jpg could not be read .*{os.strerror(number)}"):
        loader.batch(0)
    assert 260 < sum(slept) < 300
    assert slept[0] < 0.1 < 2 < max(slept) < 6


@pytest.mark.parametrize("workers", [0, 2])
def test_an_outage_changes_no_batch_and_takes_one_line(plan, monkeypatch, caplog, workers):
    expected, calls = rest_of(fl.Loader(plan, workers=0, cache=0)), iter(range(10**6))
    with fl.Loader(plan, workers=workers, cache=0) as loader:
        fail(monkeypatch, lambda: next(calls) % 7 in (1, 2))
        for batch, wanted in zip(rest_of(loader), expected, strict=True):
            assert_make_up([batch], wanted)
    assert caplog.text.count("could not be read (Input/output error); trying again") == 1
