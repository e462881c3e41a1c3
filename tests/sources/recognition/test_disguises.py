"""A sound dataset, wrapped, renamed and cluttered, gives the same records or is refused."""

import contextlib
import json
import tempfile
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feedline.errors import FeedlineError
from tests.sources.recognition.datasets import DATASETS, ROW, USUAL, XML, coco_json, records
from tests.sources.still_files import write

NAMES = [
    *[("train", "val"), ("Training", "Validation"), ("TRAIN", "valid"), ("seg_train", "seg_val")],
    *[("train2017", "val2017"), ("training_set", "validation_set"), ("trainset", "valset")],
    *[("Train Data", "Val Data"), ("pets-train", "pets-val"), ("train", "val_data")],
]
WRAPPERS = ["data", "archive (1)", "Pets.v2i", "train_val_test", "test", "train", "segmentation"]
BYSTANDERS = {
    "README.md": "# Pets",
    "LICENSE.txt": "Do as you like.",
    "train_log.txt": "epoch 1: 0.5",
    "cover.jpg": None,
    "assets/logo.png": None,
    "misc/plot.png": None,
    "docs/index.xml": "<index/>",
    "notes.json": json.dumps({"categories": [{"id": 0, "name": "cat"}]}),
    "dataset-metadata.json": json.dumps({"title": "Pets", "images": ["a1.jpg"]}),
    "sample_submission.csv": "id,label\nc1,cat\n",
    "results.csv": "epoch,loss\n1,0.5\n",
    "config.yaml": "lr: 0.1\n",
    "example.xml": XML,
    "example.txt": ROW,
    "old/example.json": coco_json(["gone.jpg"]),
    "demo.mp4.txt": "see the site",
    "backup.zip": "not entered",
}


@cache
def expected(layout):
    with tempfile.TemporaryDirectory() as folder:
        return records(write(Path(folder), DATASETS[layout](USUAL)))


def disguised(layout, names=NAMES[0], wrappers=(), bystanders=()):
    files = DATASETS[layout](dict(zip(USUAL, names, strict=True)))
    files = {"/".join([*wrappers, file]): data for file, data in files.items()}
    files |= {"/".join([*wrappers[:depth], f]): BYSTANDERS[f] for f, depth in bystanders}
    with tempfile.TemporaryDirectory() as folder:
        return records(write(Path(folder), files))


@pytest.mark.parametrize("layout", DATASETS)
def test_the_plain_dataset_has_its_splits(layout):
    assert {split: len(found) for split, found in expected(layout)[1].items()} == {
        "train": 4,
        "val": 2,
    }


@pytest.mark.parametrize("layout", DATASETS)
def test_wrappers_and_long_names_of_splits_are_seen_through(layout):
    for names, wrappers in [(NAMES[3], ["data"]), (NAMES[4], []), (NAMES[5], ["a", "b", "c"])]:
        assert disguised(layout, names, wrappers, [("README.md", 0)]) == expected(layout)


@pytest.mark.parametrize("layout", DATASETS)
@settings(max_examples=25)
@given(
    names=st.sampled_from(NAMES),
    wrappers=st.lists(st.sampled_from(WRAPPERS), max_size=2),
    bystanders=st.lists(
        st.tuples(st.sampled_from(list(BYSTANDERS)), st.integers(0, 2)), max_size=3
    ),
)
def test_a_disguise_never_gives_other_records(layout, names, wrappers, bystanders):
    with contextlib.suppress(FeedlineError):
        assert disguised(layout, names, wrappers, bystanders) == expected(layout)
