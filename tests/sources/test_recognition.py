import json
import os
from pathlib import Path

import pytest

from feedline.errors import FeedlineError
from feedline.sources.recognition import find_layout, open_source
from tests.sources.still_files import coco_content, voc_xml, write

FOLDERS = {"cat/a.jpg": None, "dog/b.jpg": None}


@pytest.mark.parametrize(
    ("path", "format"),
    [
        ("flowers", "folders"),
        ("bccd", "voc"),
        ("cones", "yolo"),
        ("cones/data.yaml", "yolo"),
        ("coco", "coco"),
        ("coco/annotations/instances_val2017.json", "coco"),
    ],
)
def test_real_data_is_recognised(real_data, path, format):
    assert find_layout(real_data / path).format == format


@pytest.mark.parametrize("path", ["chessboard", "realestate10k", "videos"])
def test_scenes_and_videos_are_not_taken_for_boxes(real_data, path):
    with pytest.raises(FeedlineError, match="none of the layouts"):
        find_layout(real_data / path, kind="boxes")


@pytest.mark.parametrize(
    "extra",
    [
        {"cat/a.txt": "a photo of a cat"},
        {"classes.txt": "cat\ndog\n"},
        {"plan.yaml": "task: classify\ntrain: [.]\n"},
        {"metadata.csv": "file,author\ncat/a.jpg,me\n"},
        {"info.json": '{"images": ["cat/a.jpg"]}'},
        {"cat/a.xml": "<metadata/>"},
    ],
)
def test_other_files_do_not_hide_class_folders(tmp_path, extra):
    assert find_layout(write(tmp_path, FOLDERS | extra)).format == "folders"


@pytest.mark.parametrize(
    ("format", "labels"),
    [
        ("coco", {"boxes.json": json.dumps(coco_content())}),
        ("yolo", {"labels/a.txt": "0 .5 .5 .2 .2"}),
        ("voc", {"annotations/a.xml": voc_xml(("cat", 1, 1, 5, 5))}),
        ("csv", {"labels.csv": "id,label\na,cat"}),
    ],
)
def test_a_folder_of_images_is_recognised_by_its_labels(tmp_path, format, labels):
    write(tmp_path, {"images/a.jpg": None} | labels)
    assert find_layout(tmp_path).format == format
    other = "boxes" if format == "csv" else "labels"
    with pytest.raises(FeedlineError, match="none of the layouts"):
        find_layout(tmp_path, kind=other)


@pytest.mark.parametrize(
    "files",
    [
        {"images/a.jpg": None, "labels/.keep": ""},
        {"images/a.jpg": None, "images/a.txt": ""},
        {"train/images/a.jpg": None, "train/labels/other.txt": "0 .5 .5 .2 .2"},
        ["images/a.jpg", "masks/other.png"],
        ["images/cat/a.jpg", "images/dog/a.jpg"],
    ],
)
def test_images_without_usable_labels_are_taken_for_neither_videos_nor_classes(tmp_path, files):
    with pytest.raises(FeedlineError, match="images/, but no classes or boxes were found"):
        open_source(write(tmp_path, files))
    assert find_layout(tmp_path, kind="videos").format == "videos"


def test_frames_beside_their_masks_are_not_two_classes(tmp_path):
    write(tmp_path, ["JPEGImages/bear/0.jpg", "Annotations/bear/0.png"])
    assert list(open_source(tmp_path).ids) == ["JPEGImages/bear"]


def test_format_overrides_recognition(tmp_path):
    write(tmp_path, FOLDERS | {"cat/a.txt": "0 .5 .5 .2 .2"})
    assert open_source(tmp_path).kind == "boxes"
    assert open_source(tmp_path, format="folders").classes == ["cat", "dog"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"format": "yollo"}, 'did you mean "yolo"'),
        ({"split": "val"}, "has no splits"),
        ({"split": 2024}, 'has no split "2024"'),
        ({"columns": ["a", "b"]}, '"columns" does not apply'),
        ({"format": "coco"}, "no annotation file"),
        ({"format": "voc"}, "has no images"),
    ],
)
def test_a_wrong_argument_names_the_cure(tmp_path, arguments, message):
    with pytest.raises(FeedlineError, match=message):
        open_source(write(tmp_path, FOLDERS), **arguments)


def test_a_dataset_opens_whole_from_one_of_its_own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, FOLDERS) / "cat")
    assert list(open_source("..").ids) == list(FOLDERS)


def test_an_absent_path_is_named(tmp_path):
    with pytest.raises(FeedlineError, match="gone does not exist"):
        open_source(tmp_path / "gone")


def test_a_path_that_cannot_be_looked_at_is_named(tmp_path):
    with pytest.raises(FeedlineError, match="xx cannot be opened: File name too long"):
        open_source(tmp_path / ("x" * 300))


@pytest.mark.parametrize(
    "files",
    [
        {"train.json": json.dumps(coco_content()), "val.json": json.dumps(coco_content())},
        {"train.csv": "file,label\na.jpg,cat", "val.csv": "file,label\na.jpg,cat"},
        {"train.txt": "a", "val.txt": "a", "a.xml": voc_xml()},
    ],
    ids=["coco", "csv", "voc"],
)
def test_a_split_that_cannot_be_read_does_not_seem_absent(tmp_path, monkeypatch, files):
    def guarded(file, *arguments, real=os.open, **named):
        if Path(file).stem == "val":
            raise PermissionError(13, "Permission denied")
        return real(file, *arguments, **named)

    write(tmp_path, {"a.jpg": None, **files})
    assert find_layout(tmp_path).splits(tmp_path) == ["train", "val"]
    monkeypatch.setattr("feedline.storage.retrying.RETRY_WAITS", ())
    monkeypatch.setattr(os, "open", guarded)
    with pytest.raises(FeedlineError, match=r"val\.\w+ could not be read.*Permission denied"):
        find_layout(tmp_path).splits(tmp_path)
