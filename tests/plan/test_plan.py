import contextlib
import copy
import pickle
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.plan.plan import resolved, resolved_yaml
from feedline.plan.source import SourceKeys
from feedline.plan.stage import StageKeys
from feedline.plan.training import ModelKeys, OptimizerKeys, ScheduleKeys
from feedline.storage.urls import SECRETS
from feedline.transforms.spatial import CenterCrop, Flip, RandomResizedCrop

FULL = """\
task: classify
seed: 3
batch_size: 16
train:
  - data/flowers
  - {path: ../garden, name: 2024, repeat: 1/3, holdout: 0.1, rename: {Cat: cat, no: null}}
  - {dataset: "my_module:MyDataset", args: {root: x, download: no}, name: own}
val:
  - {path: ~/flowers, split: val}
stages:
  - name: main
    epochs: 8
    size: {min: 128, max: 256}
    transforms: [random_resized_crop, {flip: {p: 0.25}}]
    flags: {label_smoothing: 0.1, class_weights: yes}
  - {steps: 1e3, size: [96, 128], mix: {flowers: 1, 2024: 3}, batch_size: 8, hold_lr: true}
  - {name: finish, epochs: 2, transforms: [], flags: {label_smoothing: 0.0}, val_every: 2}
model: {name: resnet18, pretrained: true}
optimizer: {name: AdamW, lr: 1e-3, betas: [0.9, 0.99]}
schedule: {name: step, gamma: 0.5, warmup_epochs: 1}
ema: true
checkpoint_every: 200
"""
LEAST = {"task": "classify", "train": "data/a", "stages": {"epochs": 1}}


def load(folder, content):
    folder.mkdir(exist_ok=True)
    (folder / "plan.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return fl.Plan.load(folder / "plan.yaml")


def test_three_keys_are_enough():
    plan = fl.Plan(**LEAST)
    (stage,), validation = resolved(plan).stages, resolved(plan).validation
    assert (plan.seed, plan.batch_size, plan.train[0].path) == (0, 64, Path.cwd() / "data/a")
    assert (stage.keys.size, stage.transforms) == ((224, 224), (RandomResizedCrop(), Flip()))
    assert (validation.keys.size, validation.transforms) == ((224, 224), (CenterCrop(),))


def test_a_name_alone_is_short_for_a_mapping():
    plan = fl.Plan(**LEAST, model="resnet18", optimizer="Adam", schedule="cosine")
    assert plan.model == ModelKeys(name="resnet18")
    assert plan.optimizer == OptimizerKeys(name="adam")
    assert plan.schedule == ScheduleKeys(name="cosine")


def test_values_are_read_as_they_are_meant(tmp_path):
    plan = load(tmp_path / "plans", FULL)
    assert [source.title for source in plan.train] == ["flowers", "2024", "own"]
    assert [source.path for source in (*plan.train[:2], *plan.val)] == [
        tmp_path / "plans/data/flowers",
        tmp_path / "garden",
        Path.home() / "flowers",
    ]
    assert (plan.train[1].repeat, plan.train[1].rename) == (1 / 3, {"Cat": "cat", "no": None})
    assert plan.train[2].args == {"root": "x", "download": False}
    assert (plan.optimizer.lr, plan.optimizer.args) == (0.001, {"betas": [0.9, 0.99]})
    assert (plan.stages[1].steps, plan.schedule.factor, plan.ema) == (1000, 0.5, 0.9998)


@pytest.mark.parametrize(
    "content",
    [
        FULL.replace("\n", "\r\n").encode("utf-8-sig"),
        FULL.encode("utf-16"),
        f"---\n# A plan\n{FULL}...\n",
        FULL.replace("seed: 3", 'seed: "3"').replace("[96, 128]", '["96", 128.0]'),
    ],
    ids=["windows", "utf-16", "markers", "quoted"],
)
def test_a_plan_as_people_save_it_is_the_same_plan(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, FULL)


def test_a_stage_inherits_what_it_does_not_give_and_replaces_whole_what_it_does(tmp_path):
    done = resolved(load(tmp_path, FULL))
    first, second, third = (stage.keys for stage in done.stages)
    assert [keys.name for keys in (first, second, third)] == ["main", "stage1", "finish"]
    assert (first.batch_size, first.mix, first.val_every) == (16, None, 1)
    assert (second.transforms, second.flags) == (first.transforms, first.flags)
    assert (third.size, third.mix, third.batch_size) == ((96, 128), {"flowers": 1, "2024": 3}, 8)
    assert (third.transforms, third.flags, third.hold_lr) == ([], {"label_smoothing": 0}, False)
    assert (done.validation.keys.size, done.validation.keys.flags) == ((96, 128), {})


def test_a_multi_scale_size_holds_for_some_steps_and_follows_the_seed():
    size = {"min": 64, "max": 128, "every": 5}
    done = resolved(fl.Plan(**LEAST | {"stages": {"epochs": 1, "size": size}}))
    sizes, others = ([done.stages[0].size(seed, step) for step in range(200)] for seed in (0, 1))
    assert set(sizes) == {(64, 64), (96, 96), (128, 128)}
    assert all(size == sizes[step - step % 5] for step, size in enumerate(sizes))
    assert sizes != others
    assert done.validation.keys.size == (96, 96)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", [FULL, "task: classify\ntrain: a\nval: []\nstages: {epochs: 1}"])
def test_the_resolved_plan_means_the_same_in_any_folder(tmp_path, text):
    plan = load(tmp_path / "here", text)
    again = load(tmp_path / "there", resolved_yaml(plan))
    assert resolved(again)[1:] == resolved(plan)[1:]
    assert resolved_yaml(again) == resolved_yaml(plan)
    written_out = {"stages": True, "val_size": True, "val_transforms": True, "code": True}
    written_out |= {key: {"__all__": {"name"}} for key in ("train", "val")}
    assert again.model_dump(exclude=written_out) == plan.model_dump(exclude=written_out)


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, fl.Plan.model_copy, lambda plan: pickle.loads(pickle.dumps(plan))],
)
def test_a_copy_is_the_same_plan(tmp_path, duplicate):
    plan = load(tmp_path, FULL)
    assert duplicate(plan) == plan
    assert resolved(duplicate(plan)) == resolved(plan)


def test_a_changed_copy_is_checked_and_resolved_afresh(tmp_path):
    plan = load(tmp_path, FULL)
    changed = plan.model_copy(update={"batch_size": 4, "val_size": 32})
    assert [stage.keys.batch_size for stage in resolved(changed).stages] == [4, 8, 8]
    assert (resolved(changed).validation.keys.size, resolved(changed).folder) == (
        (32, 32),
        tmp_path,
    )
    assert resolved(plan).stages[0].keys.batch_size == 16
    with pytest.raises(fl.FeedlineError, match="batch_size is 0"):
        plan.model_copy(update={"batch_size": 0})
    with pytest.raises(ValueError, match="frozen"):
        plan.seed = 1


def test_pydantics_own_ways_in_give_a_whole_plan(tmp_path):
    plan = load(tmp_path, FULL)
    for made in (
        fl.Plan.model_validate(plan.model_dump()),
        fl.Plan.model_validate_json(plan.model_dump_json()),
    ):
        assert resolved(made).stages == resolved(plan).stages
    assert resolved(fl.Plan.model_validate(plan)).folder == tmp_path
    assert "stages" in fl.Plan.model_json_schema()["required"]


ODD = ["", "~", "[]", "{}", "-1", "0", "1e999", "9" * 400, "true", "nan", "1/0", "a:b", "~nobody/x"]
ODD += ['"\\0/.."', '"\\udc80"', "[[1]]", "{1: 2}", "{[1]: 2}", "!!binary aGk=", "!!set {a}", "²"]
ODD += ["!!timestamp 2024-01-01", "{name: [1], args: 1, x: 2}", "{flip: {1: 2, a: 3}}", "[1, 2, 3]"]
PLACES = [
    *fl.Plan.model_fields,
    *(f"train.0.{key}" for key in SourceKeys.model_fields),
    *(f"stages.0.{key}" for key in StageKeys.model_fields),
    *(f"optimizer.{key}" for key in OptimizerKeys.model_fields),
    *("model.weights", "stages.1.mix.flowers", "stages.0.size.step", "stages.0.transforms.0.scale"),
]


@pytest.mark.parametrize("value", ODD, ids=lambda value: ascii(value[:12]))
def test_any_value_for_any_key_gives_a_plan_or_a_plain_message(tmp_path, value, monkeypatch):
    keys = load(tmp_path, FULL).model_dump(mode="json", exclude_unset=True)
    monkeypatch.setattr("feedline.plan.plan.read_yaml", lambda file: keys)
    messages = []
    for place in PLACES:
        try:
            fl.Plan.load("plan.yaml", [f"{place}={value}"])
        except fl.FeedlineError as error:
            messages.append(str(error))
    assert messages
    assert not [m for m in messages if "Input should" in m or "function-" in m or "[key]" in m]


@settings(max_examples=100)
@given(st.integers(0, len(FULL)), st.integers(0, 30), st.binary(max_size=8) | st.sampled_from(ODD))
def test_any_bytes_give_a_plan_or_a_feedline_error(tmp_path, start, cut, patch):
    patch = patch if isinstance(patch, bytes) else patch.encode()
    for content in (patch, FULL[:start].encode() + patch + FULL[start + cut :].encode()):
        with contextlib.suppress(fl.FeedlineError):
            assert resolved(load(tmp_path, content)).stages


def test_a_signed_urls_secret_is_in_a_pickled_plan_but_in_no_stored_one(monkeypatch):
    address = "https://data.example/sets/flowers.tar"
    monkeypatch.setitem(SECRETS, address, None)
    url = "https://me:word@data.example/sets/flowers.tar?sig=a//b/"
    plan = fl.Plan(task="classify", train=url, stages={"epochs": 1})
    stored, sent = resolved_yaml(plan), pickle.dumps(plan)
    assert f"path: '{address}'" in stored
    assert not any(secret in stored for secret in ("sig=", "word"))
    del SECRETS[address]
    assert pickle.loads(sent) == plan
    assert SECRETS[address] == ("me:word", "sig=a//b/")
