import pickle

import pytest

import feedline as fl
from tests.loader.tiny_plans import loader_of, write_photos

BASE = {"task": "classify", "train": "[data/flowers, data/garden]", "stages": "[{epochs: 1}]"}

TOP = {
    "epochs: 3": "`epochs` does not go at the top of a plan; it is a key of a stage",
    "lr: 1e-3": "it is a key under `optimizer:`",
    "workers: 4": "an option of the command",
    "batchsize: 3": 'unknown key "batchsize"; did you mean "batch_size"?',
    "batch_size: 0": "batch_size is 0, but it must be at least 1.",
    "batch_size: 32.5": "batch_size is 32.5, but it must be a whole number.",
    "batch_size: ": "batch_size is empty, but it must be a whole number.",
    "early_stop: true": "early_stop: it must be a number, not true.",
    "optimizer: {weight_decay: 1e300}": "weight_decay: 1e+300 is not a number that an optimizer",
    f"optimizer: {{eps: {10**30}}}": "optimizer.args: 1e+30 is not a number that an optimizer",
    f"schedule: {{every: {10**400}}}": "schedule.every: a number here has over 300 digits",
    "seed: abc": 'seed is "abc", but it must be a whole number.',
    "task: classification": 'there is no task "classification"; did you mean "classify"?',
    "task: 'os:getcwd'": '"os:getcwd" must be a subclass of feedline.Task.',
    "model: {pretrained: true}": "model: give the model's `name`",
    "model: {name: a, pretrained: imagenet}": 'model.pretrained is "imagenet", but it must be true',
    "model: {name: a, drop_rate: 0.1}": "own arguments go under `args`",
    "model: [resnet18]": "model is [resnet18], but it must be a mapping",
    "optimizer: {lr: -1}": "optimizer.lr is -1, but it must be above 0.",
    "schedule: {warmup: 1}": 'schedule: unknown key "warmup"; did you mean "warmup_',
    "schedule: {warmup_epochs: 1, warmup_steps: 2}": "not both",
    "precision: 16": "precision is 16, but it must be auto, fp32, bf16 or fp16.",
    "ema: 1.5": "ema is 1.5, but it must be below 1.",
    "on_error: skip": 'on_error is "skip", but it must be replace or stop.',
    "val_size: {min: 1, max: 4}": "val_size: it must be one whole number or [height, width]",
    "val: {path: x, holdout: 0.1}": "val[0]: `holdout` belongs on a training source.",
    "val_transforms: [centre_crop]": 'val_transforms[0]: "centre_crop" is not a transform; did you',
    "train: []": "train is empty, but it must list at least 1.",
    "train: [a/x, b/x]": 'train[1]: two sources are called "x"; give one another `name`.',
    "train: [{path: a, weight: 1}, b]": "`weight` for all sources or none; b lacks it.",
    "train: [{path: a, weight: 0}]": "some source needs a `weight` above 0",
    "train: [{name: a}]": "train[0]: give either `path` or `dataset`.",
    "train: [{dataset: data/x}]": "for files, write `path: data/x`",
    "train: [{path: a, repeat: 0}]": "train[0].repeat is 0, but it must be above 0.",
    "train: [{path: a, holdout: 10%}]": 'train[0].holdout is "10%", but it must be a number.',
    "train: [{path: a, holdout: 1.5}]": "`holdout` is 1.5, but must be a fraction below 1",
    "train: [{path: a, balance: true}]": "train[0].balance: it must be a number, not true.",
    "train: [{path: a, splt: val}]": 'train[0]: unknown key "splt"; did you mean "split"?',
    "train: ['']": "train[0].path: it must be a path, but is empty.",
    "stages: [{size: 3}]": "stages[0]: it needs a length; add `epochs` or `steps`.",
    "stages: [{name: a, steps: 1}, {name: a, steps: 1}]": "stages[1].name: an earlier stage",
}
IN_A_STAGE = {
    "epoch: 3": 'stages[0]: unknown key "epoch"; did you mean "epochs"?',
    "steps: 3": "stages[0]: it has both `epochs` and `steps`; keep one.",
    "label_smoothing: 0.1": "Values for the task go under `flags`.",
    "size: 224x224": 'size: it must be one whole number or [height, width], not "224x224".',
    "size: [224, 0]": "stages[0].size[1] is 0, but it must be at least 1.",
    "size: true": "stages[0].size: it must be a number, not true.",
    "size: {min: 320}": "stages[0].size.max is missing; add it.",
    "size: {min: 320, max: 100}": "`min` must not be above `max`",
    "mix: {gardn: 1}": 'stages[0].mix names "gardn"; the sources are flowers, garden.',
    "mix: {flowers: 0}": "`mix` must give some source a share above 0.",
    "mix: {flowers: 1/0}": 'stages[0].mix.flowers is "1/0", but it must be a number.',
}
AS_A_TRANSFORM = {
    "RandomResizedCrop": 'did you mean "random_resized_crop"?',
    "mosaic": '"mosaic" cannot be used for this task',
    "Normalize": 'leave "Normalize" out',
    "{flip: 0.5}": "{flip: 0.5} is not a transform. Write a name, or a name with settings",
    "{flip: null, p: 0.5}": "indent its settings further than its name",
    "{flip: {prob: 0.5}}": 'flip has no setting "prob"; the settings are p.',
    "{flip: {p: 50}}": "stages[0].transforms[0]: flip: p is 50, but it must be at most 1.",
    "{affine: {degrees: 1e308}}": "affine: degrees is [-1e+308, 1e+308], but a number other than 0",
    "{center_crop: {fraction: 1e-320}}": "must lie between 1e-09 and 1e+09",
    "{resize: {size: 3}}": "give the stage a `size`",
    "{random_resized_crop: {scale: [1, 0.5]}}": "with the lower number first, not [1.0, 0.5]",
    "{random_resized_crop: {scale: [1]}}": "scale: it must be [low, high] or one number, not [1]",
    "{random_erase: {value: random}}": "a grey level from 0 to 255, or noise, not random",
    "'mine.py:f'": 'must look like "my_module:name", without ".py"',
    "'no_such_module:f'": "put it beside the plan or install it",
    "'os:nothing'": 'os has no "nothing"',
    "'os:sep'": "cannot be called as f(record, rng, **settings)",
    "{'shutil:copyfile': {amount: 2}}": "unexpected keyword argument 'amount'",
}
MISTAKES = (
    TOP
    | {f"stages: [{{epochs: 1, {keys}}}]": text for keys, text in IN_A_STAGE.items()}
    | {f"stages: [{{epochs: 1, transforms: [{t}]}}]": text for t, text in AS_A_TRANSFORM.items()}
)


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_told_with_its_file_key_and_cure(tmp_path, line):
    key, _, value = line.partition(": ")
    file = tmp_path / "plan.yaml"
    file.write_text("".join(f"{k}: {v}\n" for k, v in (BASE | {key: value}).items()))
    with pytest.raises(fl.FeedlineError) as caught:
        fl.Plan.load(file)
    assert str(caught.value).startswith(f"{file}: ")
    assert MISTAKES[line] in str(caught.value)
    assert "\n" not in str(caught.value)  # one mistake is not told as several


@pytest.mark.parametrize("wrong_values", [True, False])
def test_all_mistakes_are_told_together_and_each_once(wrong_values):
    transforms = ["flp", {"flip": {"p": 2, "q": 1}}]
    stages = [{"epochs": 1, "mix": {"b": 1}, "transforms": transforms}, {"epochs": 1}]
    keys = {"task": "classify", "train": ["x/a", "y/a"], "stages": stages}
    expected = ["two sources", 'names "b"', '"flp"', 'no setting "q"', "p is 2"]
    if wrong_values:
        keys |= {"sed": 1, "lr": 1, "batch_size": 0}
        keys["train"][0] = {"path": "x/a", "repeat": -1, "splt": "val"}
        stages[1] = {"epoch": 1, "size": 0}
        values = ['"sed"', "`lr`", "batch_size is 0", '"splt"', "is -1", '"epoch"', "size is 0"]
        expected = values + expected
    with pytest.raises(fl.FeedlineError) as caught:
        fl.Plan(**keys)
    lines = str(pickle.loads(pickle.dumps(caught.value))).splitlines()
    for line, text in zip(lines, expected, strict=True):
        assert line.startswith("plan: ")
        assert text in line


def test_a_flood_of_mistakes_is_cut_short():
    with pytest.raises(fl.FeedlineError, match=r"stages\[19\].*\nAnd 5 more.$"):
        fl.Plan(task="classify", train="a", stages=[{"epochs": 0}] * 25)


def test_a_clip_cannot_have_a_billion_frames():
    stage = {"epochs": 1, "transforms": [{"clip": {"frames": 10**9}}]}
    with pytest.raises(fl.FeedlineError, match="frames is 1000000000, but it must be at most"):
        fl.Plan(task="inpaint", train="a", stages=stage)


@pytest.mark.parametrize("number", [1e30, 10**30, 10**400, float("inf"), float("nan")])
def test_a_repeat_or_batch_size_beyond_counting_is_refused(tmp_path, number):
    pets = write_photos(tmp_path / "pets", cat=1, dog=1)
    for make in (
        lambda: loader_of({"path": pets, "repeat": number}),
        lambda: fl.Loader({"pets": (range(3), number)}),
    ):
        with pytest.raises(fl.FeedlineError, match=r"repeat|pets"):
            make()
    for make in (
        lambda: loader_of(pets, batch_size=number),
        lambda: fl.Loader(range(3), batch_size=number),
        lambda: fl.Loader(range(3), stages=[{"epochs": 1, "batch_size": number}]),
    ):
        with pytest.raises(fl.FeedlineError, match="batch_size"):
            make()


def test_flags_that_contain_themselves_are_refused():
    flags = {}
    flags["a"] = flags
    with pytest.raises(fl.FeedlineError, match=r"flags: it .* contains itself"):
        fl.Loader(range(3), stages=[{"epochs": 1, "flags": flags}])


@pytest.mark.parametrize("key", BASE)
def test_a_required_key_is_asked_for(key):
    keys = {"task": "classify", "train": "a", "stages": {"epochs": 1}}
    del keys[key]
    with pytest.raises(ValueError, match=f"^plan: {key} is missing; add it"):
        fl.Plan(**keys)


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.yaml", "cannot be read"), ("", "is a folder"), ("empty.yaml", "is not a plan")],
)
def test_what_is_not_a_plan_is_told_so(tmp_path, name, message):
    (tmp_path / "empty.yaml").touch()
    with pytest.raises(fl.FeedlineError, match=message):
        fl.Plan.load(tmp_path / name)


def test_all_absent_data_is_told_together(tmp_path):
    with pytest.raises(fl.FeedlineError) as caught:
        loader_of([tmp_path / "a", tmp_path / "b"], val=tmp_path / "c")
    lines = str(caught.value).splitlines()
    assert [line.split(": ")[1] for line in lines] == ["train[0]", "train[1]", "val[0]"]
    assert all(str(tmp_path / name) in line for name, line in zip("abc", lines, strict=True))
