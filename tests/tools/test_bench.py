import pytest

import feedline as fl
from feedline.tools.bench import Timings, bench
from feedline.training.step import TrainStep
from tests.cli.running import TINY, feedline, write_classes, write_plan


@pytest.fixture
def plan(tmp_path):
    stages = [{"epochs": 1, "size": 32}, {"name": "end", "steps": 2, "transforms": "mixup"}]
    data = str(write_classes(tmp_path / "data"))
    keys = {"task": "classify", "train": data, "stages": stages, "model": TINY, "batch_size": 4}
    return write_plan(tmp_path / "plan.yaml", **keys)


def test_every_figure_is_measured(plan):
    (found,) = feedline("bench", plan, "--seconds", 0, "--stage", "end", "--json").lines
    assert found["stage"] == "end"
    assert min(found["model"], found["cached"], found["loader"]["1"]) > 0
    assert list(found["milliseconds"]) == ["read", "decode", "transform"]
    assert "is the limit" in found["advice"][0]


def test_workers_and_cache_may_be_fixed(plan):
    out = feedline("bench", plan, "--seconds", 0, "--workers", 0, "--cache", 0).out
    assert [line.split("  ")[0] for line in out.splitlines() if line.startswith("loader")] == [
        "loader, --workers 0, no cache"
    ]
    assert '"end"' in feedline("bench", plan, "--stage", "ende").err


@pytest.mark.parametrize(
    ("model", "slowest", "words"),
    [
        (100, "decode", ["model is the limit", "--workers 2 is enough"]),
        (800, "decode", ["loader is the limit, at 50%", "smaller size", "--cache", "more cores"]),
        (800, "read", ["local disk"]),
        (800, "transform", ["lower `size`"]),
    ],
)
def test_the_advice_follows_the_slowest_part(model, slowest, words):
    parts = {"read": 1, "decode": 1, "transform": 1, slowest: 5}
    advice = " ".join(Timings("main", "cpu", model, {1: 100, 2: 200, 4: 400}, 900, parts).advice)
    assert all(word in advice for word in words)


@pytest.mark.parametrize(("stage", "tensors"), [("head", 2), ("all", 52)])
def test_the_step_has_the_stages_freeze_and_the_models_defaults(plan, monkeypatch, stage, tensors):
    seen, step = set(), TrainStep.step

    def noting(self, *arguments):
        learning = sum(each.requires_grad for each in self.model.parameters())
        seen.add((type(self.optimizer).__name__, learning))
        return step(self, *arguments)

    monkeypatch.setattr(TrainStep, "step", noting)
    stages = [{"name": "head", "epochs": 1, "size": 32}, {"name": "all", "epochs": 1, "freeze": []}]
    keys = {"train": plan.with_name("data"), "model": "torchvision/squeezenet1_1", "batch_size": 4}
    tuned = fl.Plan(task="classify", stages=stages, freeze="backbone", **keys)
    bench(tuned, stage, seconds=0, workers=0, cache="0", device="cpu")
    assert seen == {("AdamW", tensors)}
