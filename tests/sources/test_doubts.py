import json

import pytest

import feedline as fl
from tests.cli.running import feedline
from tests.loader.tiny_plans import plan_of, write_photos
from tests.sources.still_files import jpeg, write


def table(folder, labels):
    rows = "".join(f"{n}.jpg,{label}\n" for n, label in enumerate(labels))
    images = {f"{n}.jpg": jpeg() for n in range(len(labels))}
    write(folder, {"labels.csv": f"file,label\n{rows}", **images})


def fractions(folder):
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 80}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0.1, 0.2, 0.3, 0.5]}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    write_photos(folder, images=0)
    write(folder, {"annotations.json": json.dumps(coco), "images/a.jpg": jpeg(100, 80)})


TAGS = ["red", "big", "red big", "big old", "old", "red big old"]
CASES = {
    "one class": ("classify", lambda d: write_photos(d, cat=4), 'the one class "cat"'),
    "ids": ("classify", lambda d: table(d, [f"p{n}" for n in range(12)]), "look like ids"),
    "ages": ("classify", lambda d: table(d, range(20, 32)), "`task: regress` fits"),
    "scores": ("classify", lambda d: table(d, [n / 7 for n in range(30)]), "`task: regress` fits"),
    "tags": ("classify", lambda d: table(d, TAGS * 3), "`task: multilabel` fits"),
    "fractions": ("detect", fractions, "look like fractions"),
}


@pytest.mark.parametrize(("task", "make", "words"), CASES.values(), ids=CASES)
def test_labels_that_cannot_be_meant_fail_check_and_init_but_load_with_a_warning(
    tmp_path, caplog, task, make, words
):
    make(data := tmp_path / "data")
    (report,) = feedline("check", data, "--task", task, "--json", "--workers", 0).lines
    assert [words in f["message"] for f in report["findings"] if f["level"] == "error"] == [True]
    refused = feedline("init", data, "--task", task, "--out", tmp_path / "plan.yaml")
    assert (refused.status, words in refused.err) == (2, True)
    assert not (tmp_path / "plan.yaml").exists()
    assert fl.Loader(plan_of(data, task=task), workers=0).batch(0).ids
    assert words in caplog.text


@pytest.mark.parametrize(("case", "task"), [("ages", "regress"), ("tags", "multilabel")])
def test_the_task_that_is_said_to_fit_does(tmp_path, case, task):
    CASES[case][1](tmp_path)
    assert feedline("check", tmp_path, "--task", task, "--workers", 0).status == 0


def test_a_source_of_one_class_may_be_one_of_several(tmp_path, caplog):
    sources = [write_photos(tmp_path / "a", cat=4), write_photos(tmp_path / "b", dog=4)]
    assert fl.Loader(plan_of(sources), workers=0).classes == ["cat", "dog"]
    assert "one class" not in caplog.text
