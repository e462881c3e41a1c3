import random
import shutil

import pytest

import feedline as fl
from tests.loader.tiny_plans import assert_make_up, plan_of, write_photos


class Listed:
    """The photos in a folder, each given as `way` says."""

    classes = ("cat", "dog")

    def __init__(self, files, way):
        self.files, self.way = files, way

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        file = random.choice(self.files) if self.way.endswith("at random") else self.files[index]
        if self.way.startswith("path"):
            return file, index % 2
        with open(file, "rb") as stream:
            data = stream.read()
        return {
            "image": data if self.way.startswith("bytes") else {"bytes": data},
            "label": index % 2,
        }


def loader_for(files, way, **how):
    source = {"dataset": f"{__name__}:Listed", "args": {"files": list(map(str, files)), "way": way}}
    return fl.Loader(plan_of(source, {"epochs": 3}), **{"workers": 0, "cache": "4MB"} | how)


@pytest.fixture
def files(tmp_path):
    return sorted(write_photos(tmp_path / "pets", cat=4, dog=4).glob("*/*"))


def assert_same(loader, other):
    with loader:
        for _ in range(3):
            for batch in loader:
                assert_make_up([batch], other.batch(batch.step))


@pytest.mark.parametrize("way", ["bytes", "a dict of bytes"])
def test_encoded_bytes_give_the_batches_of_their_files(files, way):
    assert_same(loader_for(files, way, workers=1), loader_for(files, "path", cache=0))


def test_an_item_whose_bytes_vary_is_never_served_from_the_cache_of_others(files):
    assert_same(loader_for(files, "bytes at random"), loader_for(files, "path at random", cache=0))


def test_bad_bytes_are_replaced_and_named_by_their_item(files, caplog):
    files[3].write_bytes(b"<html>")
    assert_same(loader_for(files, "bytes"), loader_for(files, "path", cache=0))
    assert f'Bad record Item 3 of "{__name__}:Listed"' in caplog.text


def test_a_path_may_lead_into_an_archive(files, tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "pets")
    inside = [f"{archive}/{file.relative_to(tmp_path / 'pets')}" for file in files]
    assert_same(loader_for(inside, "path", workers=1), loader_for(files, "path", cache=0))


def test_urls_are_fetched_once_and_then_come_from_the_caches(files, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    urls = [bucket.put(f"{number}.jpg", file.read_bytes()) for number, file in enumerate(files)]
    assert_same(loader_for(urls, "path"), loader_for(files, "path", cache=0))
    bucket.proxy.forget()
    assert_same(loader_for(urls, "path", cache=0, workers=1), loader_for(files, "path", cache=0))
    assert not bucket.proxy.requests("GET")
