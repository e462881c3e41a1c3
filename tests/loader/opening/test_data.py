import shutil
import warnings
from collections import Counter

import numpy as np
import pytest

import feedline as fl
from feedline.errors import LeakWarning
from tests.loader.tiny_plans import ids_of, loader_of, write_photos
from tests.sources.still_files import write


class Shades:
    classes = ("dark", "cat")

    def __init__(self, length):
        self.targets = [number % 2 for number in range(length)]

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, index):
        return np.full((9, 9, 3), index, np.uint8), self.targets[index]


@pytest.fixture
def pets(tmp_path):
    write_photos(tmp_path / "pets/train", dog=4, cat=8)
    write_photos(tmp_path / "pets/val", dog=2)
    return tmp_path / "pets"


def classes_by_id(loader):
    return {
        id_: loader.classes[label]
        for batch in loader
        for id_, label in zip(batch.ids, batch.labels, strict=True)
    }


def test_classes_are_joined_by_name_after_renaming(pets, tmp_path):
    farm = write_photos(tmp_path / "farm", Cat=1, ant=1, dog=1, junk=3, pup=1)
    rename = {"Cat": "cat", "junk": None, "pup": "dog"}
    loader = loader_of([pets, {"path": farm, "rename": rename}])
    assert loader.classes == ["cat", "dog", "ant"]
    assert {id_: name for id_, name in classes_by_id(loader).items() if "farm" in id_} == {
        "farm:Cat/0.jpg": "cat",
        "farm:ant/0.jpg": "ant",
        "farm:dog/0.jpg": "dog",
        "farm:pup/0.jpg": "dog",
    }


def test_a_dataset_of_ones_own_joins_in(pets):
    own = {"dataset": f"{__name__}:Shades", "args": {"length": 4}, "name": "own"}
    served = classes_by_id(loader_of([pets, own]))
    assert [served[f"own:{index}"] for index in range(4)] == ["dark", "cat", "dark", "cat"]
    with pytest.raises(fl.FeedlineError, match=r"train\[0\].*with these `args`: missing.*length"):
        loader_of(own | {"args": {}})


def test_classes_that_differ_in_case_are_reported(pets, tmp_path, caplog):
    loader_of([pets, write_photos(tmp_path / "farm", Cat=1)])
    assert "`rename: {Cat: cat}`" in caplog.text


def test_each_sources_own_validation_split_is_used_under_its_renaming(pets, tmp_path):
    train = [write_photos(tmp_path / "farm", cow=1), {"path": pets, "rename": {"dog": "hound"}}]
    served = classes_by_id(loader_of(train, split="val"))
    assert served == {"pets:val/dog/0.jpg": "hound", "pets:val/dog/1.jpg": "hound"}


def test_a_class_only_in_validation_is_an_error(pets):
    write_photos(pets / "val", eel=1)
    with pytest.raises(fl.FeedlineError, match='"eel" is in validation but in no training source'):
        loader_of(pets)
    dropped = loader_of(pets, val={"path": pets, "rename": {"eel": None}}, split="val")
    assert set(classes_by_id(dropped).values()) == {"dog"}


def test_a_class_that_only_an_unused_split_has_is_no_error(pets, tmp_path):
    loader = loader_of(write_photos(tmp_path / "dogs", dog=1), val=pets, split="val")
    assert list(classes_by_id(loader).values()) == ["dog", "dog"]


def test_a_box_class_that_validation_only_declares_is_no_error(tmp_path):
    def boxes(folder, names, label):
        files = {f"{folder}.jpg": None, f"{folder}.txt": f"{label} 0.5 0.5 0.2 0.2"}
        return write(tmp_path / folder, files | {"classes.txt": names})

    keys = {"task": "detect", "train": [boxes("x", "cat", 0)], "stages": [{"steps": 1, "size": 32}]}
    loader = fl.Loader(fl.Plan(**keys, val=boxes("y", "eel\ncat", 1)), split="val", workers=0)
    assert [labels.tolist() for labels in loader.batch(0).labels] == [[0]]
    with pytest.raises(fl.FeedlineError, match='"eel" is in validation but in no training source'):
        fl.Loader(fl.Plan(**keys, val=boxes("z", "eel\ncat", 0)))


def test_a_rename_under_val_must_name_a_class_of_some_source(pets, tmp_path):
    dogs = write_photos(tmp_path / "dogs", dog=1)
    with pytest.raises(fl.FeedlineError, match=r'val\[0\].*names "dgo".*did you mean "dog"'):
        loader_of(pets, val={"path": dogs, "rename": {"dgo": "cat"}})
    loader = loader_of(pets, val={"path": dogs, "rename": {"cat": None}}, split="val")
    assert list(classes_by_id(loader).values()) == ["dog"]


@pytest.mark.parametrize("holdout", [0.25, 3])
def test_a_holdout_moves_the_same_records_whatever_the_seed(pets, holdout):
    train = {"path": pets / "train", "holdout": holdout, "repeat": 2}
    held = classes_by_id(loader_of(train, split="val"))
    assert Counter(held.values()) == {"cat": 2, "dog": 1}
    assert ids_of(loader_of(train, split="val", seed=5)) == list(held)
    kept = set(ids_of(loader_of(train, seed=5)))
    assert (len(kept), kept & held.keys()) == (9, set())


def test_with_only_a_test_split_the_cure_is_offered(pets, caplog):
    (pets / "val").rename(pets / "test")
    loader_of(pets)
    assert "`split: test`" in caplog.text
    with pytest.raises(fl.FeedlineError, match=r"no validation data.*`split: test`.*`holdout`"):
        loader_of(pets, split="val")
    assert len(ids_of(loader_of(pets, val={"path": pets, "split": "test"}, split="val"))) == 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"path": "absent"}, "absent does not exist"),
        ({"split": "dev"}, 'has no split "dev". Its splits are train, val'),
        ({"format": "folder"}, 'did you mean "folders"'),
        ({"rename": {"cats": "x"}}, '"cats", which is not a class; did you mean "cat"'),
        ({"rename": {"cat": None, "dog": None}}, "the source has no records"),
        ({"holdout": 12}, "leaves none of its 12 records"),
        ({"masks": "x"}, '"masks" does not apply'),
    ],
)
def test_a_mistake_in_a_source_names_its_place_in_the_plan(pets, keys, message):
    with pytest.raises(fl.FeedlineError, match=rf"^plan: train\[0\]: .*{message}"):
        loader_of({"path": pets} | keys)


def test_validating_on_the_training_data_is_warned_of(pets):
    with pytest.warns(LeakWarning, match="12 of 12 validation files are ALSO TRAINING") as caught:
        loader_of(pets, val={"path": pets, "split": "train"})
    assert caught[0].filename.endswith("tiny_plans.py")


@pytest.mark.parametrize("put", [shutil.copy, lambda file, link: link.symlink_to(file)])
def test_a_copy_or_link_in_validation_is_warned_of(pets, put):
    put(pets / "train/dog/3.jpg", pets / "val/dog/3.jpg")
    with pytest.warns(LeakWarning, match=r"1 of 3 .*val/dog/3\.jpg"):
        loader_of(pets)


def test_a_link_under_another_name_is_warned_of_too(pets):
    (pets / "val/dog/other.jpg").symlink_to(pets / "train/dog/3.jpg")
    with pytest.warns(LeakWarning, match=r"1 of 3 .*other\.jpg"):
        loader_of(pets)


def test_a_file_of_the_same_name_and_size_is_not_yet_a_leak(pets):
    data = (pets / "train/dog/0.jpg").read_bytes()
    (pets / "val/dog/0.jpg").write_bytes(data[:-9] + b"\0" + data[-8:])
    with warnings.catch_warnings(record=True, action="always") as caught:
        loader_of({"path": pets, "holdout": 2})
    assert not caught
