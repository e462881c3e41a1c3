"""Annotations whose images lie elsewhere."""

import json
import pickle
import shutil

import pytest

from feedline.errors import FeedlineError
from feedline.sources.recognition import open_source
from tests.sources.recognition.datasets import XML, coco_json, labelme_json, mask
from tests.sources.still_files import boxes_of, jpeg, write

SQUARE = [10, 5, 30, 5, 30, 35, 10, 35]
POLYGON = "0 .1 .1 .3 .1 .3 .7 .1 .7"
BOX = [("cat", 10, 5, 30, 35)]
LABELS = {
    "coco": {"all.json": coco_json(["a.jpg", "deep/b.jpg"], segmentation=[SQUARE])},
    "yolo": {"classes.txt": "cat", "labels/a.txt": POLYGON, "labels/deep/b.txt": POLYGON},
    "voc": {"a.xml": XML, "deep/b.xml": XML},
    "labelme": {"a.json": labelme_json(), "deep/b.json": labelme_json()},
}


@pytest.mark.parametrize("format", LABELS)
def test_an_id_is_the_path_under_the_entry_behind_its_name_if_there_are_several(tmp_path, format):
    labels = write(tmp_path / "notes", LABELS[format])
    write(tmp_path, ["all/a.jpg", "all/deep/b.jpg", "one/a.jpg", "two/top/deep/b.jpg"])
    source = open_source(labels, images=tmp_path / "all")
    assert (source.format, boxes_of(source)) == (format, {"a.jpg": BOX, "deep/b.jpg": BOX})
    archive = shutil.make_archive(tmp_path / "second", "zip", tmp_path / "two")
    source = pickle.loads(pickle.dumps(open_source(labels, images=[tmp_path / "one", archive])))
    assert boxes_of(source) == {"one/a.jpg": BOX, "second/deep/b.jpg": BOX}


@pytest.mark.parametrize("format", ["coco", "yolo", "labelme"])
def test_outlines_are_painted_on_images_that_lie_elsewhere(tmp_path, format):
    labels = write(tmp_path / "notes", LABELS[format])
    images = write(tmp_path / "all", ["a.jpg", "deep/b.jpg"])
    source = open_source(labels, kind="masks", images=images)
    assert {record.id: record.mask.sum() for record in source} == {"a.jpg": 600, "deep/b.jpg": 600}


def test_mask_files_keep_their_ids_and_count_before_outlines(tmp_path):
    write(tmp_path, {"photos/a.jpg": None, "masks/a.png": mask(3), **LABELS["coco"]})
    (record,) = open_source(tmp_path, images=tmp_path / "photos")
    assert (record.id, record.mask.max()) == ("photos/a.jpg", 3)


def test_each_split_takes_the_entry_that_is_named_after_it(tmp_path):
    files = {f"notes/instances_{s}2017.json": coco_json(["1.jpg"]) for s in ("train", "val")}
    write(tmp_path, files | {"train2017/1.jpg": None, "val2017/1.jpg": None})
    images = [tmp_path / "train2017", tmp_path / "val2017"]
    assert list(open_source(tmp_path / "notes", "val", images=images).ids) == ["val2017/1.jpg"]


@pytest.mark.parametrize(
    ("entries", "message"),
    [(["x/all", "y/all"], "different names"), (["gone"], "not a folder"), (["x", "y"], "could be")],
)
def test_entries_that_cannot_be_told_apart_or_found_are_refused(tmp_path, entries, message):
    write(tmp_path, {"x/all/a.jpg": None, "y/all/a.jpg": None, "a.json": coco_json(["a.jpg"])})
    with pytest.raises(FeedlineError, match=message):
        open_source(tmp_path / "a.json", images=[tmp_path / entry for entry in entries])


def test_over_http_the_names_are_taken_as_written(website):
    names = [f"{n} é.jpg" for n in range(30)]
    write(website.folder, {f"val2017/{name}": jpeg() for name in names})
    url = website.put("annotations/instances_val2017.json", coco_json(names).encode())
    assert list(open_source(url).ids) == sorted(f"val2017/{name}" for name in names)
    assert len(website.proxy.requests(match=".jpg")) < 10
    source = open_source(url, images=f"{website.url}/val2017")
    assert (source[0].id, source[0].image.shape) == (names[0], (50, 100, 3))


def test_yolo_lists_are_read_over_http(website):
    files = {"images/a.jpg": None, "images/b.jpg": None, "labels/a.txt": POLYGON}
    write(website.folder, files | {"train.txt": "./images/a.jpg\n./images/b.jpg\n"})
    url = website.put("data.yaml", json.dumps({"names": ["cat"], "train": "train.txt"}).encode())
    assert boxes_of(open_source(url)) == {"images/a.jpg": BOX, "images/b.jpg": []}
