from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import feedline as fl
from feedline.system.yamlfile import parse_yaml, read_yaml
from tests.cli.running import feedline

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.yaml"))
LEAST = {"task": "classify", "train": ["a"], "stages": [{"epochs": 1}]}


@pytest.fixture(scope="module")
def validator():
    schema = parse_yaml(feedline("schema").out, "the schema")
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.name)
def test_the_examples_are_valid(validator, file):
    validator.validate(read_yaml(file))


@pytest.mark.parametrize(
    "text",
    [
        "train: a\nval: {path: a, split: test}\nstages: {steps: 2}",
        "train: [2024, {path: b, name: 7, repeat: 1/3, rename: {Cat: cat, junk: null}}]",
        "model: resnet18\noptimizer: Adam\nschedule: cosine\nema: true\nval_size: 64",
        "model: {name: 'my:build', width: 3}\noptimizer: {name: sgd, nesterov: true}",
        "schedule: {name: step, gamma: 0.5, step_size: 3}",
        "stages: [{epochs: 1, size: [32, 64]}, {epochs: 1, size: {min: 32, max: 64}}]",
        "stages: [{epochs: 1, transforms: flip, mix: {a: 1/2}}]\nval_transforms: [resize]",
        "stages: [{epochs: 1, transforms: [{flip: }, {random_resized_crop: {scale: 0.5}}]}]",
        "task: detect\nstages: [{epochs: 1, transforms: [mosaic, {affine: {degrees: 5}}]}]",
        "task: segment\nloss: {name: cross_entropy, dice: 1}\nval_window: {overlap: 0.5}",
        "task: segment\nstages: [{epochs: 1, transforms: [{random_crop: {scale: 2}}, rot90]}]",
        "task: inpaint\nstages: [{epochs: 1, transforms: [{clip: {sampling: random}}, holes]}]",
        "task: views\nstages: [{epochs: 1, transforms: [{views: {gap: [2, 5]}}]}]",
        "stages: [{epochs: 1, transforms: ['operator:add', {'operator:sub': {}}]}]",
        "stages: [{epochs: 1, crops: {a: {count: 2, size: 96, transforms: [blur]}, b: {}}}]",
    ],
)
def test_what_a_plan_takes_the_schema_takes(validator, text):
    keys = LEAST | parse_yaml(text, "test")
    fl.Plan(**keys)
    validator.validate(keys)


@pytest.mark.parametrize(
    "text",
    [
        "task: clasify",
        "epochs: 3",
        "batch_size: 0",
        "train: [{path: a, hold_out: 0.1}]",
        "model: {name: resnet18, pretrain: true}",
        "optimizer: {lr: true}",
        "stages: [{epoch: 1}]",
        "stages: [{epochs: 1, size: [1, 2, 3]}]",
        "stages: [{epochs: 1, transforms: [mosaic]}]",
        "stages: {epochs: 1, transforms: [{flip: {p: 2}}]}",
        "val_transforms: [{flip: {q: 1}}]",
        "stages: [{epochs: 1, crops: {a: {transforms: [blurr]}}}]",
        "task: detect\nstages: [{epochs: 1, crops: {a: {count: 2}}}]",
        "task: views\nstages: [{epochs: 1, transforms: [flip]}]",
        "task: segment\nstages: [{epochs: 1, transforms: [mixup]}]",
        "task: segment\nval_window: {overlap: 1}",
    ],
)
def test_what_a_plan_refuses_the_schema_refuses(validator, text):
    keys = LEAST | parse_yaml(text, "test")
    with pytest.raises(fl.FeedlineError):
        fl.Plan(**keys)
    assert not validator.is_valid(keys)
