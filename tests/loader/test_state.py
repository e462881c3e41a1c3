import json
import shutil

import pytest
import torch
from torchvision.datasets import ImageFolder

import feedline as fl
from tests.loader.tiny_plans import assert_make_up, loader_of, write_photos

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
        (lambda file: file.write_bytes(file.read_bytes() + b"\0"), "file contents changed"),
    ],
)
def test_a_state_is_refused_once_the_data_has_changed(pets, state, edit, message):
    edit(pets / "cat/0.jpg")
    with pytest.raises(fl.FeedlineError, match=f'source "pets": its {message}'):
        loader_of(pets, FIRST, SECOND).load_state_dict(state)


def test_what_is_no_state_of_this_kind_is_refused(pets, state):
    loader = loader_of(pets, FIRST, SECOND)
    for other in (None, {"epoch": 3}, state | {"step": "4"}, state | {"stream": None}):
        with pytest.raises(fl.FeedlineError, match="not a feedline loader's state"):
            loader.load_state_dict(other)
    with pytest.raises(fl.FeedlineError, match="needs a newer feedline"):
        loader.load_state_dict(state | {"format": 2})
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
