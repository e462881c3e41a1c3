import pytest

from feedline.errors import FeedlineError
from feedline.sources.recognition import open_source
from tests.sources.still_files import classes_of, notes_of, settle, write


@pytest.mark.parametrize(("split", "count"), [("train", 210), ("val", 100)])
def test_flowers_has_its_known_counts(real_data, split, count):
    source = open_source(real_data / "flowers", split)
    assert (len(source), len(source.classes)) == (count, 5)
    assert all(id.split("/")[1] == name for id, name in classes_of(source).items())


def test_clutter_is_neither_record_nor_class(tmp_path):
    clutter = [".DS_Store", "cat/._a.jpg", "cat/Thumbs.db", ".ipynb_checkpoints/a.jpg"]
    clutter += ["cat/.ipynb_checkpoints/a.jpg", "__MACOSX/cat/a.jpg", "README.md", "docs/x.txt"]
    source = open_source(write(tmp_path, ["cat/a.jpg", *clutter]))
    assert (classes_of(source), source.classes, source.notes) == ({"cat/a.jpg": "cat"}, ["cat"], [])


@pytest.mark.parametrize("name", ["val", "valid", "validation", "Val"])
def test_val_has_many_names_and_keeps_the_training_numbers(tmp_path, name):
    write(
        tmp_path, ["Train/ant/a.jpg", "Train/dog/a.jpg", f"{name}/dog/a.jpg", f"{name}/bee/a.jpg"]
    )
    assert open_source(tmp_path).classes == ["ant", "dog"]
    source = open_source(tmp_path, "val")
    assert (source.classes, source.labels.tolist()) == (["ant", "dog", "bee"], [2, 1])


def test_without_val_the_message_offers_test_or_a_holdout(tmp_path):
    with pytest.raises(FeedlineError, match=r"`split: test`.*`holdout`"):
        open_source(write(tmp_path, ["train/cat/a.jpg", "test/cat/a.jpg"]), "val")


def test_a_class_may_be_called_train(tmp_path):
    assert open_source(write(tmp_path, ["bus/a.jpg", "train/a.jpg"])).classes == ["bus", "train"]


def test_subfolders_links_and_odd_names_are_read_in_the_order_of_their_ids(tmp_path):
    root = write(tmp_path / "set", ["e\u0301 [1]/deep/a b.JPG", "Zoo/a.jfif"])
    (root / "linked").symlink_to(write(tmp_path / "elsewhere", ["a.jpg"]))
    (root / "Zoo/loop").symlink_to(root)
    (root / "self").symlink_to(root / "self")
    source = open_source(root)
    assert list(classes_of(source).items()) == [
        ("Zoo/a.jfif", "Zoo"),
        ("linked/a.jpg", "linked"),
        ("é [1]/deep/a b.JPG", "é [1]"),
    ]
    assert source[2].image.shape == (50, 100, 3)


def test_an_image_outside_the_classes_is_reported(tmp_path):
    source = open_source(write(tmp_path, ["cat/a.jpg", "cover.jpg"]))
    assert notes_of(source) == [("images outside any class folder left out", "cover.jpg", None)]


def test_a_new_image_is_noticed(tmp_path):
    assert len(open_source(settle(write(tmp_path, ["cat/deep/a.jpg"])))) == 1
    assert len(open_source(settle(write(tmp_path, ["cat/deep/b.jpg"])))) == 2


def test_unsorted_validation_images_are_told_the_way_round(tmp_path):
    with pytest.raises(FeedlineError, match=r"val has no class folders.*`val: \[\]`"):
        open_source(write(tmp_path, ["train/cat/a.jpg", "val/a.jpg"]), "val")
