import pytest

from feedline.errors import FeedlineError
from feedline.sources.layouts.shards.finding import find_shards, shard_splits
from feedline.storage.path import absolute


def by_split(folder, names, pattern=""):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    path = absolute(folder / pattern)
    return {
        split: " ".join(shard.name for shard in find_shards(path, split, (".x",)))
        for split in shard_splits(path, (".x",)) or [None]
    }


@pytest.mark.parametrize(
    "splits",
    [
        {None: "10.x 9.x a/1.x"},
        {"train": "set-train-0.x set-train-1.x", "val": "set-val-0.x"},
        {"test": "test/0.x", "train": "train/0.x train/part/1.x", "val": "valid/0.x"},
        {"train": "data/train-00000-of-00001-9f.x", "val": "data/validation-00000-of-00001-0c.x"},
        {"extra": "extra-00000-of-00001.x", "train": "train-00000-of-00001.x"},
        {"val_a": "val_a-00000-of-00001.x", "val_b": "val_b-00000-of-00001.x"},
        {"train": "set_train-00000-of-00001.x", "val": "set_val-00000-of-00001.x"},
        {None: "laion-00000-of-00002.x laion-00001-of-00002.x"},
        {"test": "test-0.x"},
    ],
)
def test_splits_come_from_names_and_folders(tmp_path, splits):
    assert by_split(tmp_path, " ".join(splits.values()) + " README.md .train-7.x") == splits


@pytest.mark.parametrize(
    ("pattern", "splits"),
    [
        ("test-*", {None: "test-0.x"}),
        ("test-0.x", {None: "test-0.x"}),
        ("*.x", {"test": "test-0.x", "train": "train-0.x"}),
    ],
)
def test_a_pattern_within_one_split_is_taken_whole(tmp_path, pattern, splits):
    assert by_split(tmp_path, "train-0.x test-0.x test-0.json", pattern) == splits


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("0.x val-0.x", r"split is not in their name \(0\.x\)"),
        ("a/train-00000-of-00001.x b/train-00000-of-00001.x", r"several datasets \(a, b\)"),
        ("README.md", "holds no shards"),
    ],
)
def test_a_folder_that_is_not_one_dataset_is_refused(tmp_path, names, message):
    with pytest.raises(FeedlineError, match=message):
        by_split(tmp_path, names)


def test_an_incomplete_download_is_pointed_out(tmp_path, caplog):
    by_split(tmp_path, "train-00000-of-00003.x train-00002-of-00003.x")
    assert "only 2 of the 3 shards of train" in caplog.text
