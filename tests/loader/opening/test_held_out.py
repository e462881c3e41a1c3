import warnings

import pytest

import feedline as fl
from feedline.errors import LeakWarning
from tests.loader.tiny_plans import write_photos


@pytest.mark.parametrize("name", ["test", "Validation", "val2017", "dev", "test_mismatched"])
def test_training_on_a_held_out_split_is_warned_of(name):
    with pytest.warns(LeakWarning, match=f'TRAINS ON "{name}", which') as caught:
        fl.Loader({"train": range(8), name: range(4)})
    assert [warning.filename for warning in caught] == [__file__]


def test_a_plan_that_trains_on_one_is_warned_too(tmp_path):
    write_photos(tmp_path / "test", cat=2, dog=1)
    (tmp_path / "plan.yaml").write_text("{task: classify, train: [test], stages: [{epochs: 1}]}")
    with pytest.warns(LeakWarning, match='TRAINS ON "test"'):
        fl.Loader(tmp_path / "plan.yaml")


@pytest.mark.parametrize(
    ("names", "settings"),
    [
        (["train", "test"], {"split": "val"}),
        (["train", "test"], {"stages": [{"epochs": 1, "mix": {"train": 1}}]}),
        (["train", "latest", "train_val", "valley"], {}),
        (["flasks", "test_tubes"], {}),
    ],
)
def test_no_warning_unless_such_a_split_is_trained_on(names, settings):
    with warnings.catch_warnings(record=True, action="always") as caught:
        fl.Loader(dict.fromkeys(names, range(4)), **settings)
    assert not caught
