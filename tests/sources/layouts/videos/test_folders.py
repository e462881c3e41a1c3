import shutil

import numpy as np
import pytest

import feedline as fl
from feedline.tools.recognise import recognise
from tests.tasks.video_sets import CLASSES, marked, write_classes, write_clip


def opened(path, split=None, **keys):
    return fl.open_source(path, split, task="classify_video", **keys)


def classes_by_id(source):
    return {record.id: source.classes[record.label] for record in source}


def write(root, *places):
    for place in places:
        write_clip(root / place, marked(0, 0, 2))
    return root


@pytest.mark.parametrize("packing", [None, "zip", "tar"])
def test_files_and_frame_folders_have_their_folders_class(tmp_path, packing):
    videos = write_classes(path := tmp_path / "sports")
    if packing:
        path = shutil.make_archive(tmp_path / "all", packing, tmp_path, "sports")
    source = opened(path)
    assert source.classes == CLASSES
    assert classes_by_id(source) == {id_: id_.partition("/")[0] for id_ in videos}
    for record in source:
        assert np.array_equal(record.frames(range(len(record))), videos[record.id])


@pytest.mark.parametrize(
    "form", ["{split}/{name}/a.mkv", "{split}/videos/{name}/a", "{name}/{split}/a.mkv"]
)
def test_validation_numbers_its_classes_as_training_does(tmp_path, form):
    places = [("train", "cat"), ("train", "dog"), ("valid", "dog")]
    write(tmp_path, *(form.format(split=split, name=name) for split, name in places))
    train, val = opened(tmp_path), opened(tmp_path, "val")
    assert (train.classes, train.labels.tolist()) == (["cat", "dog"], [0, 1])
    assert (val.classes, val.labels.tolist()) == (["cat", "dog"], [1])


def test_a_train_beside_a_bus_is_a_class(tmp_path):
    assert opened(write(tmp_path, "bus/a.mkv", "train/a.mkv", "train/b")).classes == [
        "bus",
        "train",
    ]


def test_frames_may_lie_in_a_folder_that_is_named_like_a_file(tmp_path):
    source = opened(write(tmp_path, "cat/a.mp4", "dog/b.avi"))
    assert [len(record) for record in source] == [2, 2]


def test_what_is_left_out_is_reported(tmp_path):
    source = opened(write(tmp_path, "cat/a.mkv", "cat/a", "dog/b.mkv", "c.mkv", "thumbnails"))
    assert classes_by_id(source) == {"cat/a.mkv": "cat", "dog/b.mkv": "dog"}
    assert {note.file for note in source.notes} == {
        str(tmp_path / name) for name in ("cat/a", "c.mkv", "thumbnails")
    }


@pytest.mark.parametrize(
    "places",
    [
        ["a.mkv", "b.mkv"],
        ["train/a.mkv", "val/b.mkv"],
        ["part_1/a.mkv", "part_2/b.mkv"],
        ["cat", "dog"],
    ],
)
def test_videos_without_classes_are_refused(tmp_path, places):
    with pytest.raises(fl.FeedlineError, match="folder of videos or of frame folders per class"):
        opened(write(tmp_path, *places))


def test_without_a_task_they_are_for_inpainting_and_that_is_said(tmp_path, caplog):
    write(tmp_path / "sorted", "cat/a.mkv", "dog/b.mkv")
    write(tmp_path / "plain", "train/a.mkv", "val/b.mkv")
    assert recognise(tmp_path / "plain").task == "inpaint"
    assert not caplog.text
    assert recognise(tmp_path / "sorted").task == "inpaint"
    assert "--task classify_video" in caplog.text


def test_without_a_task_frame_folders_are_pictures_and_that_is_said(tmp_path, caplog):
    write(tmp_path / "stills", "cat", "dog")
    write(tmp_path / "frames", "cat/a", "cat/b", "dog/c")
    assert recognise(tmp_path / "stills").task == "classify"
    assert not caplog.text
    assert recognise(tmp_path / "frames").task == "classify"
    assert "--task classify_video" in caplog.text
