import json
import os
import pickle
import shutil

import pytest
import torch
from torchvision.datasets import ImageFolder

import feedline as fl
from tests.loader.tiny_plans import assert_make_up, ids_of, loader_of, plan_of, write_photos

FIRST, SECOND = {"epochs": 1}, {"epochs": 2, "transforms": ["flip"]}


@pytest.fixture
def pets(tmp_path):
    return write_photos(tmp_path / "pets", cat=7, dog=5)


@pytest.fixture
def state(pets):
    """One step into the second stage."""
    loader = loader_of(pets, FIRST, SECOND)
    loader.step = 4
    return json.loads(json.dumps(loader.state_dict()))


def test_a_state_is_small(state):
    assert len(json.dumps(state)) < 1000


@pytest.mark.parametrize(
    ("stages", "keys"),
    [
        ([FIRST, SECOND | {"epochs": 9}], {}),
        ([FIRST, {"steps": 5, "transforms": ["flip"], "name": "renamed"}], {}),
        ([FIRST, SECOND, {"epochs": 1, "size": 4, "batch_size": 2}], {}),
        ([FIRST, SECOND], {"optimizer": "sgd", "val_size": 3, "checkpoint_every": 7}),
    ],
)
def test_a_change_that_leaves_the_past_alone_is_accepted(pets, state, stages, keys):
    loader = loader_of(pets, *stages, **keys)
    loader.load_state_dict(state)
    assert loader.step == 4
    assert next(iter(loader)).images.equal(loader_of(pets, FIRST, SECOND).batch(4).images)


def test_a_finished_plan_can_be_given_a_stage_with_a_new_source(pets, tmp_path):
    done = loader_of(pets)
    done.step = done.steps
    train = [pets, write_photos(tmp_path / "more", cat=2)]
    longer = loader_of(train, {"epochs": 2, "mix": {"pets": 1}}, {"epochs": 1, "mix": {"more": 1}})
    longer.load_state_dict(done.state_dict())
    assert [batch.step for batch in longer] == [6]


def image_folder(root, side=8):
    return ImageFolder(root, lambda image: image.resize((side, side)))


def test_a_datasets_args_may_change_only_to_follow_its_data(pets, tmp_path):
    def loader(root, **args):
        return loader_of(
            {"dataset": f"{__name__}:image_folder", "args": {"root": str(root), **args}}
        )

    first = loader(pets, side=8)
    first.step = 2
    state, expected = first.state_dict(), first.batch(2)
    other = shutil.copytree(pets, tmp_path / "other")
    (tmp_path / "link").symlink_to(pets)
    loader(tmp_path / "link", side=8).load_state_dict(state)
    with pytest.raises(fl.FeedlineError, match="args was"):
        loader(other, side=8).load_state_dict(state)
    moved = pets.rename(tmp_path / "moved")
    with pytest.raises(fl.FeedlineError, match="args was"):
        loader(moved, side=9).load_state_dict(state)
    resumed = loader(moved, side=8)
    resumed.load_state_dict(state)
    assert_make_up([next(iter(resumed))], expected)


def test_data_may_move(pets, state, tmp_path):
    moved = loader_of(
        {"path": shutil.copytree(pets, tmp_path / "x"), "name": "pets"}, FIRST, SECOND
    )
    moved.load_state_dict(state)
    assert_make_up([next(iter(moved))], loader_of(pets, FIRST, SECOND).batch(4))


@pytest.mark.parametrize(
    ("source", "stages", "keys", "message"),
    [
        ({}, [FIRST, SECOND], {"seed": 1}, "seed was 0 and is now 1"),
        ({}, [FIRST, SECOND], {"batch_size": 3}, r"stages\[0\].batch_size was 4 and is now 3"),
        ({}, [FIRST | {"size": 9}, SECOND], {}, r"size was \[8, 8\] and is now \[9, 9\]"),
        ({}, [FIRST, {"epochs": 2}], {}, r"stages\[1\].transforms was \[flip\]"),
        ({}, [FIRST, SECOND | {"flags": {"a": 1}}], {}, "flags was {} and is now {a: 1}"),
        ({}, [{"epochs": 2}, SECOND], {}, r"stages\[1\] would not have been in use"),
        ({}, [FIRST], {}, "now has 3 steps, but 4 were served"),
        ({"name": "x"}, [FIRST, SECOND], {}, 'source "x" would have been in use'),
        ({"balance": 1}, [FIRST, SECOND], {}, "its balance was unset and is now 1"),
        ({"holdout": 2}, [FIRST, SECOND], {}, "its length was 12 and is now 10"),
        ({"repeat": 1.1}, [FIRST, SECOND], {}, "steps per epoch was 3 and is now 4"),
        ({"rename": {"cat": "x"}}, [FIRST, SECOND], {}, "classes changed"),
    ],
)
def test_another_plans_state_is_refused_by_name(pets, state, source, stages, keys, message):
    loader = loader_of({"path": pets} | source, *stages, **keys)
    with pytest.raises(fl.FeedlineError, match=f"before step 4 would not be the same.*{message}"):
        loader.load_state_dict(state)
    assert loader.step == 0


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda file: file.unlink(), "length was 12 and is now 11"),
        (lambda file: file.rename(file.with_stem("00")), "file names changed"),
    ],
)
def test_a_state_is_refused_once_the_data_has_changed(pets, state, edit, message):
    edit(pets / "cat/0.jpg")
    with pytest.raises(fl.FeedlineError, match=f'source "pets": its {message}'):
        loader_of(pets, FIRST, SECOND).load_state_dict(state)


def grow(file):
    file.write_bytes(file.read_bytes() + b"\0")


@pytest.mark.parametrize("keys", [{"seed": 1}, {"batch_size": 2}])
def test_files_are_not_blamed_for_a_change_to_the_plan(pets, keys):
    loader = loader_of(pets)
    loader.step = 2
    with pytest.raises(fl.FeedlineError, match=f"{next(iter(keys))} was") as caught:
        loader_of(pets, **keys).load_state_dict(loader.state_dict())
    assert "file" not in str(caught.value)


def test_a_state_is_refused_once_many_files_have_changed_and_they_are_named(pets, state):
    for file in (pets / "cat").iterdir():
        grow(file)
    with pytest.raises(fl.FeedlineError, match=r"contents changed in 7 of the 12.*pets.cat.\d.jpg"):
        loader_of(pets, FIRST, SECOND).load_state_dict(state)


@pytest.mark.parametrize("kept", [0, 300])
def test_a_bad_file_may_be_mended_before_resuming_and_is_named(pets, caplog, kept):
    file = pets / "cat/0.jpg"
    whole = file.read_bytes()
    file.write_bytes(whole[:kept])
    loader = loader_of(pets)
    assert "pets:cat/0.jpg" not in ids_of(loader)
    file.write_bytes(whole)
    resumed = loader_of(pets)
    resumed.load_state_dict(loader.state_dict())
    assert f"{file} changed" in caplog.text
    assert "pets:cat/0.jpg" in ids_of(resumed)


def test_files_that_are_yet_to_be_served_may_change(pets, caplog):
    loader = loader_of(pets)
    served = {pets / id_.partition(":")[2] for id_ in next(iter(loader)).ids}
    for file in set(pets.glob("*/*.jpg")) - served:
        grow(file)
    loader_of(pets).load_state_dict(loader.state_dict())
    assert "changed" not in caplog.text


@pytest.mark.parametrize("rank", [0, 1])
def test_taking_a_state_needs_no_disk_and_gives_the_same(pets, state, monkeypatch, rank):
    loader = fl.Loader(plan_of(pets, FIRST, SECOND), workers=0, rank=rank, world_size=2)
    loader.step = 4
    pets.rename(pets.with_name("gone"))
    with monkeypatch.context() as patch:
        for name in ("stat", "lstat", "open", "scandir"):
            patch.delattr(os, name)
        taken = loader.state_dict()
    assert taken == state


def test_a_file_that_was_absent_at_opening_is_not_held_against_a_resume(pets, tmp_path, caplog):
    (pets / "cat/link.jpg").symlink_to(tmp_path / "late.jpg")
    loader = loader_of(pets)
    loader.step = 4
    state = loader.state_dict()
    shutil.copy(pets / "cat/0.jpg", tmp_path / "late.jpg")
    loader_of(pets).load_state_dict(state)
    assert "changed" not in caplog.text


def test_the_state_of_a_large_source_is_small_too(tmp_path):
    pets = write_photos(tmp_path / "pets", cat=1, dog=1)
    for number in range(1, 400):
        os.link(pets / "cat/0.jpg", pets / f"cat/{number}.jpg")
    loader = loader_of(pets)
    loader.step = loader.steps
    assert len(json.dumps(loader.state_dict())) < 1000


@pytest.mark.parametrize("key", [(0, 1), frozenset([1]), b"a"])
def test_flags_may_hold_mappings_with_any_keys(pets, key):
    def loader(cost):
        return loader_of(pets, {"epochs": 1, "flags": {"costs": {key: cost}}})

    state = json.loads(json.dumps(loader(1).state_dict()))
    loader(1).load_state_dict(state)
    assert loader(1).flags == {"costs": {key: 1}}
    with pytest.raises(fl.FeedlineError, match="flags was"):
        loader(2).load_state_dict(state)


def test_a_flag_that_is_nan_equals_itself():
    loader = fl.Loader(range(4), stages=[{"epochs": 2, "flags": {"a": float("nan")}}])
    loader.load_state_dict(pickle.loads(pickle.dumps(loader.state_dict())))
    assert loader.step == 0


def test_what_is_no_state_of_this_kind_is_refused(pets, state):
    loader = loader_of(pets, FIRST, SECOND)
    for other in (None, {"epoch": 3}, state | {"step": "4"}, state | {"stream": None}):
        with pytest.raises(fl.FeedlineError, match="not a feedline loader's state"):
            loader.load_state_dict(other)
    with pytest.raises(fl.FeedlineError, match="needs a newer feedline"):
        loader.load_state_dict(state | {"format": 3})
    validation = fl.Loader(range(3), split="val")
    validation.load_state_dict(validation.state_dict())
    with pytest.raises(fl.FeedlineError, match="cannot share a state"):
        validation.load_state_dict(state)


def test_flags_that_are_tensors_count_by_their_numbers():
    def loader(weight):
        return fl.Loader(range(4), stages=[{"epochs": 2, "flags": {"w": torch.tensor([weight])}}])

    loader(1).load_state_dict(json.loads(json.dumps(loader(1).state_dict())))
    with pytest.raises(fl.FeedlineError, match=r"flags was {w: \[1\]} and is now {w: \[2\]}"):
        loader(2).load_state_dict(loader(1).state_dict())
