import os
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline.errors import FeedlineError
from feedline.sources.recognition import open_source
from feedline.storage import string_column
from tests.sources.still_files import check_reads_or_refuses, classes_of, notes_of, write

CLASSES = {"train/1.jpg": "café", "train/2.png": "dog"}


def dataset(root, table, name="labels.csv"):
    return write(root, dict.fromkeys([*CLASSES, "test/1.jpg"]) | {name: table})


@pytest.mark.parametrize(
    "table",
    [
        "file,label\n1.jpg,café\n2.png,dog\n",
        "\ufeffid;breed\r\n2;dog\r\n1;café\r\n;\r\n",
        "breed\tid\ncafe\u0301\t1\ndog\t2",
        ' id , breed ,\n 1, "café" ,\n\n"2",dog,\n',
        "My pets\n\nid,breed\n1,café\n2,dog\n",
        "sep=;\nid;breed\n1;café\n2;dog\n",
        "1.jpg,café\n2.png,dog\n",
        ",image_path,weight,Class\n1,train\\1.jpg,4,café\n2,/old/train/2.png,9,dog\n",
    ],
)
def test_every_way_to_write_the_table_gives_the_same_classes(tmp_path, table):
    for path in (dataset(tmp_path, table), tmp_path / "labels.csv"):
        source = open_source(path)
        assert (classes_of(source), source.notes) == (CLASSES, [])


def test_a_table_per_split_and_val_keeps_the_training_numbers(tmp_path):
    files = {"train.csv": "id,label\n1,ant\n2,dog", "val.csv": "id,label\n1,dog"}
    files |= {"test.csv": "id\n1", "sample_submission.csv": "id,label\n1,0"}
    write(tmp_path, files | dict.fromkeys(["train_images/1.jpg", "train_images/2.jpg"]))
    source = open_source(write(tmp_path, ["val_images/1.jpg"]), "val")
    assert (list(source.ids), source[0].label) == (["val_images/1.jpg"], 1)
    assert source.splits(tmp_path) == ["train", "val"]


@pytest.mark.parametrize("columns", [{"label": "breed"}, ["id", "breed"], {"file": 1, "label": 3}])
def test_columns_settle_a_doubt(tmp_path, columns):
    dataset(tmp_path, "id,owner,breed\n1,me,café\n2,you,dog\n")
    with pytest.raises(FeedlineError, match=r"owner, breed; name them with `columns"):
        open_source(tmp_path)
    assert classes_of(open_source(tmp_path, columns=columns)) == CLASSES


def test_classes_that_are_numbered_like_the_images_are_not_taken_for_them(tmp_path):
    source = open_source(dataset(tmp_path, "id,label\n1,2\n2,1\n"))
    assert classes_of(source) == {"train/1.jpg": "2", "train/2.png": "1"}


def test_an_unknown_column_suggests_the_nearest(tmp_path):
    with pytest.raises(FeedlineError, match='did you mean "breed"'):
        open_source(dataset(tmp_path, "id,breed\n1,dog"), columns={"label": "bred"})


def test_what_is_left_out_is_reported_with_its_line(tmp_path):
    source = open_source(dataset(tmp_path, "id,label\n1,cat\n1,cat\n\n2,\n3,dog\n"))
    assert classes_of(source) == {"train/1.jpg": "cat"}
    assert notes_of(source) == [
        ("repeated rows taken once", "labels.csv", 3),
        ("rows without a class left out", "labels.csv", 5),
        ("rows without an image left out", "labels.csv", 6),
    ]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,label\n1,cat\n1,dog", "line 3: .*only one class"),
        ("id,label\n1,cat, tabby", "line 2: there are 3 cells"),
        ('id,label\n1,"cat\n2,dog\n', "line 2: .*never closed"),
        ("id,label\n1,café".encode("cp1252"), "line 2: .*save it as UTF-8"),
        ("id,label\n8,cat", "No column"),
    ],
)
def test_a_wrong_table_names_the_cause(tmp_path, table, message):
    with pytest.raises(FeedlineError, match=message):
        open_source(dataset(tmp_path, table))


@given(st.binary() | st.text('12a,;\t"\n\r\0/', max_size=20).map("id,label\n".__add__))
def test_any_bytes_are_read_or_refused(table):
    check_reads_or_refuses({"1.jpg": None, "2.jpg": None, "a.csv": table}, "csv")


def test_a_long_table_is_sorted_without_an_object_for_each_row(tmp_path, monkeypatch):
    monkeypatch.setattr(string_column, "RUN", 500)
    labels = {f"{number * 7919 % 10_000}.jpg": f"c{number % 7}" for number in range(10_000)}
    rows = "".join(f"{name},{label}\n" for name, label in labels.items())
    write(tmp_path, {"a.csv": rows, "0.jpg": None})
    for name in labels.keys() - {"0.jpg"}:
        os.link(tmp_path / "0.jpg", tmp_path / name)
    open_source(tmp_path / "a.csv")  # imports what it needs
    (tmp_path / "a.csv").touch()
    tracemalloc.start()
    try:
        source = open_source(tmp_path / "a.csv")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200 * len(labels)
    assert list(classes_of(source).items()) == sorted(labels.items())
