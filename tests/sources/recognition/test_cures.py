"""What a refusal tells the user to do works."""

import pytest

import feedline as fl
from feedline.errors import FeedlineError
from tests.cli.running import feedline
from tests.loader.tiny_plans import loader_of
from tests.sources.recognition.datasets import XML, classes_in, coco_json
from tests.sources.recognition.test_ordinary_files import (
    FRAMES,
    UNREAD,
    VIEWS,
    colmap_model,
    pictures,
    yolo,
)
from tests.sources.still_files import write

LOOSE = pictures("cat.0.jpg", "dog.1.jpg")
STRAY = classes_in("") | {"cat/0.xml": XML}
HALVES = yolo("x/a", "x/b") | pictures("y/c.jpg", "y/d.jpg") | {"y/c.xml": XML, "y/d.xml": XML}
TWICE = classes_in("") | classes_in("copy/")
INNER = classes_in("pets/train/") | classes_in("pets/val/") | classes_in("", ["more"], 9)
PARTS = classes_in("train_1/") | classes_in("train_2/") | classes_in("val/")
BOTH = {"a.json": coco_json(["a.jpg"]), "day/a.jpg": None, "night/a.jpg": None}
YEARS = {
    f"VOC{year}/{file}": content
    for year in (7, 12)
    for file, content in {
        "JPEGImages/a.jpg": None,
        "Annotations/a.xml": XML,
        "ImageSets/Main/trainval.txt": "a",
    }.items()
}
NAMES = yolo("x/a", "y/b", "z/c") | {"x/classes.txt": "cat", "y/classes.txt": "dog"}

# The files, words of the refusal, the cure, and how many records there are then. A cure has
# arguments of `open_source`, a `path` inside the dataset, or `files` to add.
CURES = [
    (LOOSE, "--task inpaint", {"task": "inpaint"}, 1),
    (LOOSE, "CSV file of", {"files": {"t.csv": "file,label\ncat.0.jpg,a\ndog.1.jpg,b"}}, 2),
    (LOOSE, "folder per class", {"files": classes_in("")}, 4),
    (UNREAD["KITTI"], "--task inpaint", {"task": "inpaint"}, 1),
    (UNREAD["KITTI"], "Export them as COCO", {"files": {"a.json": coco_json(["0.png"])}}, 1),
    (UNREAD["CVAT"], "--task classify", {"task": "classify"}, 4),
    (UNREAD["MOT"], "`format: folders`", {"format": "folders"}, 2),
    (STRAY, "--task classify", {"task": "classify"}, 4),
    (STRAY, "--task detect", {"task": "detect"}, 2),
    (STRAY, "`format`", {"format": "folders"}, 4),
    (
        FRAMES | {"b.csv": "file,xmin,ymin,xmax,ymax,class\nday/0.jpg,10,10,50,40,car"},
        "--task detect",
        {"task": "detect"},
        1,
    ),
    (HALVES, "a source of its own", {"path": "y"}, 2),
    (HALVES, "`format`", {"format": "voc"}, 2),
    (TWICE, "--task classify", {"task": "classify"}, 8),
    (TWICE, "just the classes", {"path": "copy"}, 4),
    (INNER, "pets has splits of its own", {"path": "pets"}, 4),
    (PARTS, "give the one you mean", {"path": "train_2"}, 4),
    (classes_in("images/"), "give it as the path", {"path": "images"}, 4),
    (BOTH, "source's `images`", {"images": "night"}, 1),
    (YEARS, "give each as a source's path", {"path": "VOC7"}, 1),
    (NAMES, "copy the right one", {"files": {"z/classes.txt": "dog"}}, 3),
]


@pytest.mark.parametrize(("files", "words", "cure", "count"), CURES, ids=[c[1] for c in CURES])
def test_the_cure_works(tmp_path, files, words, cure, count):
    with pytest.raises(FeedlineError, match=words):
        fl.open_source(write(tmp_path, files))
    keys = {key: tmp_path / value if key == "images" else value for key, value in cure.items()}
    write(tmp_path, keys.pop("files", {}))
    assert len(fl.open_source(tmp_path / keys.pop("path", ""), **keys)) == count


def test_a_folder_that_is_no_class_can_be_dropped_by_renaming(tmp_path):
    with pytest.raises(FeedlineError, match="drop it in a plan with `rename"):
        fl.open_source(write(tmp_path, classes_in("", ["cat", "dog", "test"])))
    assert loader_of([{"path": tmp_path, "rename": {"test": None}}]).classes == ["cat", "dog"]


def test_a_part_of_a_scene_names_the_whole(tmp_path):
    pytest.importorskip("pycolmap")
    write(tmp_path, colmap_model("colmap/sparse/0", VIEWS) | {f"images/{v}": None for v in VIEWS})
    with pytest.raises(FeedlineError, match=f"a part of {tmp_path}; give that"):
        fl.open_source(tmp_path / "colmap/sparse/0")
    assert len(fl.open_source(tmp_path)[0]) == 3


def test_init_trains_on_test_data_only_if_that_is_the_path(tmp_path):
    data = write(tmp_path / "data", classes_in("test/"))
    refused = feedline("init", data, "--out", tmp_path / "plan.yaml")
    assert (refused.status, "no training split" in refused.err) == (2, True)
    assert feedline("init", data / "test", "--out", tmp_path / "plan.yaml").status == 0


def test_init_takes_loose_photos_for_inpainting(tmp_path):
    data = write(tmp_path / "data", LOOSE)
    assert feedline("init", data, "--task", "inpaint", "--out", tmp_path / "plan.yaml").status == 0


def test_videos_that_are_to_be_classified_as_images_are_sent_to_their_task(tmp_path):
    write(tmp_path, {"run/a.mp4": b"1", "walk/b.mp4": b"2"})
    with pytest.raises(FeedlineError, match=r"It holds videos.*`--task classify_video`"):
        fl.open_source(tmp_path, task="classify")
