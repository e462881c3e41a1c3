import pytest

import feedline as fl
from feedline.plan.overrides import apply_overrides
from feedline.system.yamlfile import parse_yaml


@pytest.mark.parametrize(
    ("before", "override", "after"),
    [
        ("seed: 0", "seed=3", "seed: 3"),
        ("{}", "optimizer.lr=1e-4", "optimizer: {lr: 0.0001}"),
        ("model: a", "model.pretrained=true", "model: {name: a, pretrained: true}"),
        ("train: [a]", "train=[b, c=d]", "train: [b, c=d]"),
        ("train: x/a", "train.0.repeat=2", "train: [{path: x/a, repeat: 2}]"),
        ("train: [x/a, x/b]", "train.b.repeat=2", "train: [x/a, {path: x/b, repeat: 2}]"),
        ("stages: [{}, {name: b}]", "stages.b.size=8", "stages: [{}, {name: b, size: 8}]"),
        ("stages: [{}, {}]", "stages.stage1.size=8", "stages: [{}, {size: 8}]"),
        ("stages: [{}, {}]", "stages[-1].size=8", "stages: [{}, {size: 8}]"),
        ("stages: {size: 4}", "stages.0.size=8", "stages: [{size: 8}]"),
        ("stages: [&a {size: 4}, *a]", "stages.0.size=8", "stages: [{size: 8}, {size: 4}]"),
        ("size: [4, 4]", "size.1=8", "size: [4, 8]"),
        ("transforms: [flip]", "transforms.flip.p=1", "transforms: [{flip: {p: 1}}]"),
        ("transforms: [flip]", "transforms.0.flip.p=1", "transforms: [{flip: {p: 1}}]"),
        ("transforms: [flip]", "transforms.0=resize", "transforms: [resize]"),
    ],
)
def test_an_override_changes_one_value(before, override, after):
    assert apply_overrides(parse_yaml(before, ""), [override]) == parse_yaml(after, "")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seed", "write it as key=value"),
        ("stages.last.epochs=2", 'stages has no entry "last"; its entries are 0, main'),
        ("val.0.split=test", 'val has no entry "0"; set the whole list'),
        ("seed=[1", "--set seed, line 1: expected ','"),
        ("sed=1", 'did you mean "seed"'),
    ],
)
def test_a_wrong_override_is_explained(tmp_path, override, message):
    (tmp_path / "plan.yaml").write_text("task: classify\ntrain: a\nstages: {name: main, steps: 1}")
    with pytest.raises(fl.FeedlineError, match=message):
        fl.Plan.load(tmp_path / "plan.yaml", [override])


def test_a_setting_is_added_to_a_loss_that_is_given_by_its_name_alone():
    assert apply_overrides({"loss": "focal"}, ["loss.gamma=1"]) == {
        "loss": {"name": "focal", "gamma": 1}
    }


@pytest.mark.parametrize("path", ["flowers.zip", "https://data.example/flowers.tar?key=a/b"])
def test_an_archive_or_a_url_goes_by_its_sources_name(path):
    keys = apply_overrides({"train": path}, ["train.flowers.repeat=2"])
    assert keys == {"train": [{"path": path, "repeat": 2}]}
