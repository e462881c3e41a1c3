"""Published datasets whose folders or columns look like something that they are not."""

import pytest
import yaml

import feedline as fl
from feedline.errors import FeedlineError
from tests.cli.running import feedline
from tests.sources.recognition.datasets import XML, classes_in, coco_json, mask
from tests.sources.recognition.test_ordinary_files import pictures
from tests.sources.still_files import write

FILES = [f"{site}/{site}{n}.jpg" for site in ("north", "south") for n in range(4)]
SITES = pictures(*FILES)


def table(header, cell=lambda n: ("cat", "dog")[n % 2], gap=","):
    return header + "".join(f"{file}{gap}{cell(n)}\n" for n, file in enumerate(FILES))


def kinds(source):
    return [note.kind for note in source.notes]


DOUBTFUL = {
    "holds class folders": classes_in("color/", "abcde", 1) | classes_in("grey/", "abcde", 1),
    "a part of a dataset": classes_in("", ["batch1", "batch2"]),
    "wholly other folders": classes_in("train/", ["p1", "p2"]) | classes_in("val/", ["p3", "p4"]),
    "another's masks": classes_in("", ["Original", "Ground Truth"]),
    "called like splits": classes_in("", ["box_train", "box_test", "query"]),
    "not called like a class": classes_in("", ["cat", "dog", "unlabeled"]),
    "cut short": SITES | {"annotations.json": coco_json(FILES)[:60]},
    "empty": SITES | {"instances.json": ""},
    "train.txt gives the images other": SITES | {"train.txt": table("", gap=" ")},
}


@pytest.mark.parametrize("words", DOUBTFUL)
def test_folders_that_may_not_be_classes_need_the_task(tmp_path, words):
    root = write(tmp_path / "data", DOUBTFUL[words])
    with pytest.raises(FeedlineError, match=f"{words}.*--task classify"):
        fl.open_source(root)
    assert fl.open_source(root, task="classify").format == "folders"


@pytest.mark.parametrize("header", ["file,label\n", "image_id,diagnosis\n"])
def test_a_table_that_contradicts_the_folders_is_read_as_the_path(tmp_path, header):
    write(tmp_path, SITES | {"labels.csv": table(header)})
    with pytest.raises(FeedlineError, match="Give it as the path"):
        fl.open_source(tmp_path)
    assert list(fl.open_source(tmp_path / "labels.csv").classes) == ["cat", "dog"]


def test_a_table_that_agrees_with_the_folders_raises_no_doubt(tmp_path):
    write(tmp_path, SITES | {"labels.csv": table("file,label\n", lambda n: n // 4)})
    assert list(fl.open_source(tmp_path).classes) == ["north", "south"]


@pytest.mark.parametrize("names", [("image", "table", "text"), ("mask", "masks", "no_mask")])
def test_classes_may_be_called_like_the_parts_of_a_dataset(tmp_path, names):
    assert tuple(fl.open_source(write(tmp_path, classes_in("", names))).classes) == names


def test_classes_that_all_hold_the_same_few_folders_get_a_note(tmp_path):
    source = fl.open_source(write(tmp_path, classes_in("indoor/") | classes_in("outdoor/")))
    assert list(source.classes) == ["indoor", "outdoor"]
    assert kinds(source) == ["doubtful class folders taken for classes"]


def test_masks_inside_a_class_are_not_its_images(tmp_path):
    images = ["cat/images/1.jpg", "dog/1.jpg", "dog/2_mask.png"]
    masks = {"cat/masks/1.png": mask(0), "dog/1_mask.png": mask(0)}
    source = fl.open_source(write(tmp_path, pictures(*images) | masks), task="classify")
    assert list(source.ids) == images
    assert kinds(source).count("masks of other images left out") == 2


def test_a_test_list_that_class_folders_do_not_follow_gets_a_note(tmp_path):
    write(tmp_path, classes_in("images/") | {"meta/test.txt": "cat/0\n"})
    assert kinds(fl.open_source(tmp_path / "images")) == ["lists of test images passed over"]


def test_a_split_word_may_follow_capitals(tmp_path):
    parts = ("VOCtrainval_2007", "VOCtest_2007")
    write(tmp_path, {f"{p}/a.{s}": c for p in parts for s, c in (("jpg", None), ("xml", XML))})
    assert list(fl.open_source(tmp_path).ids) == ["VOCtrainval_2007/a.jpg"]


@pytest.mark.parametrize(
    "files",
    [
        pictures("IMG_0001.jpg", "IMG_0002.jpg"),
        pictures("1.jpg", "2.jpg") | {"labels.xlsx": "PK"},
        pictures("1.jpg", "2.jpg") | {"a.jsonl": '{"file": "1.jpg"}\n{"file": "2.jpg"}\n'},
    ],
)
def test_numbered_photos_are_a_video_only_if_the_task_says_so(tmp_path, files):
    with pytest.raises(FeedlineError, match="--task inpaint"):
        fl.open_source(write(tmp_path, files))
    assert len(fl.open_source(tmp_path, task="inpaint")) == 1


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("is_test", ["False", "True"]),
        ("is_valid", ["0", "1"]),
        ("is_training_image", ["1", "0"]),
        ("split", ["train", "extra"]),
    ],
)
def test_init_trains_only_on_the_rows_that_a_column_marks_for_it(tmp_path, column, cells):
    text = table(f"file,label,{column}\n", lambda n: f"{'ab'[n % 2]},{cells[n // 4]}")
    file = write(tmp_path / "data", SITES | {"t.csv": text}) / "t.csv"
    plan = tmp_path / "plan.yaml"
    assert feedline("init", file, "--out", plan).status == 0
    columns = yaml.safe_load(plan.read_text())["train"][0]["columns"]
    assert list(fl.open_source(file, "train", columns=columns).ids) == FILES[:4]


@pytest.mark.parametrize("column", ["bbox", "x_center", "EncodedPixels"])
def test_places_in_a_table_of_classes_get_a_note(tmp_path, column):
    write(tmp_path, SITES | {"t.csv": table(f"file,label,{column}\n", lambda n: f"{n % 2},1 2")})
    assert kinds(fl.open_source(tmp_path / "t.csv")) == ["columns of boxes or outlines passed over"]


@pytest.mark.parametrize(
    ("images", "masks"),
    [("DUTS-{0}/DUTS-{0}-Image", "DUTS-{0}/DUTS-{0}-Mask"), ("images{1}", "labels{1}")],
)
def test_shortened_names_of_splits_keep_test_images_out(tmp_path, images, masks):
    files = {}
    for names in (("TR", "Tr"), ("TE", "Ts")):
        for name in (f"{names[0]}{n}" for n in range(3)):
            files |= pictures(f"{images.format(*names)}/{name}.jpg")
            files[f"{masks.format(*names)}/{name}.png"] = mask(1)
    source = fl.open_source(write(tmp_path, files), task="segment")
    assert [id_[-7:] for id_ in source.ids] == ["TR0.jpg", "TR1.jpg", "TR2.jpg"]


@pytest.mark.parametrize("names", [("entrenamiento", "validacio\u0301n"), ("Treino", "Validação")])
def test_splits_in_other_languages_are_no_classes(tmp_path, names):
    write(tmp_path, classes_in(f"{names[0]}/", "ab") | classes_in(f"{names[1]}/", "ab"))
    assert list(fl.open_source(tmp_path, "val").classes) == ["a", "b"]


def test_numbered_photos_in_parts_are_not_taken_for_videos(tmp_path):
    write(tmp_path, [f"images_part{part}/{n:04}.jpg" for part in (1, 2) for n in range(20)])
    with pytest.raises(FeedlineError, match="--task unlabelled"):
        fl.open_source(tmp_path)
    assert len(fl.open_source(tmp_path, task="unlabelled")) == 40
