"""What users stored in format 1 opens whole. The files in `v1/` never change."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import feedline as fl
from feedline.loader.loader import builder_of
from feedline.models.build import build_model
from feedline.plan.training import ModelKeys
from feedline.system.usercode import resolve
from feedline.training.run import plan_model

STORED = Path(__file__).with_name("v1")


def test_a_plan_means_what_it_meant():
    loader = fl.Loader(fl.Plan.load(STORED / "plan.yaml"), workers=0)
    assert (loader.steps, loader.epochs, loader.classes) == (9, 4, ["blue", "red"])
    batch = loader.batch(6)
    assert (batch.stage, batch.flags) == ("finish", {"label_smoothing": 0.1})
    assert (batch.images.shape, batch.targets.shape) == ((4, 3, 4, 4), (4, 2))


@pytest.mark.parametrize(
    ("plan", "step", "ids"),
    [
        ("plan", 7, [f"colours:{file}.ppm" for file in ("blue/1", "red/2", "blue/4", "red/4")]),
        ("detect", 3, ["boxes:0.png", "boxes:2.png"]),
    ],
)
def test_a_loader_state_leads_to_the_batch_it_led_to(plan, step, ids):
    loader = fl.Loader(STORED / f"{plan}.yaml", workers=0)
    loader.load_state_dict(json.loads((STORED / f"{plan}.state.json").read_text()))
    batch = next(iter(loader))
    assert (batch.step, batch.ids) == (step, ids)


def test_a_checkpoint_is_resumed_with_its_weights_and_moments(tmp_path):
    run, plan = shutil.copytree(STORED / "run", tmp_path / "run"), STORED / "plan.yaml"
    logged = (run / "metrics.jsonl").read_text()
    loader, val = (fl.Loader(plan, split=split, workers=0) for split in ("train", "val"))
    model = resolve("stored_model:build", STORED)(2)
    trainer = fl.Trainer(model, loader, val, out=run, device="cpu")
    assert loader.step == 3
    assert [int(state["step"]) for state in trainer.optimizer.state.values()] == [3] * 6
    last = json.loads(logged.splitlines()[-1])
    assert trainer.evaluate()["loss"] == pytest.approx(last["loss"], rel=1e-4)
    assert trainer.fit()["loss"] < last["loss"]
    assert (run / "metrics.jsonl").read_text().startswith(logged)


def test_a_model_file_predicts_what_it_predicted(monkeypatch):
    monkeypatch.syspath_prepend(STORED)
    model = fl.load_model(STORED / "run/model.safetensors", device="cpu", trust_code=True)
    (result,) = model.predict(STORED / "colours/red/0.ppm")
    assert result["top"] == pytest.approx({"red": 0.92856, "blue": 0.07144}, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "shapes"),
    json.loads((STORED / "baselines.json").read_text()).items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_baselines_still_take_the_weights_in_their_model_files(name, shapes):
    model = build_model(
        ModelKeys(name=name), "inpaint" if name == "inpainter" else "views", 0
    ).model
    stored = {key: torch.zeros(shape) for key, shape in shapes.items()}
    assert model.load_state_dict(stored, strict=False) == ([], [])


def test_a_vits_checkpoint_is_resumed_with_the_groups_that_it_was_stored_with(tmp_path):
    """Its `pos_embed` and `cls_token` decay, whereas a new run would spare them."""
    run = shutil.copytree(STORED / "vit", tmp_path / "run")
    stored = torch.load(run / "checkpoints/step-0000000002.pt")["learner"]["optimizer"]["state"]

    def trainer(out):
        loader = fl.Loader(STORED / "vit.yaml", workers=0)
        return fl.Trainer(plan_model(builder_of(loader)).model, loader, out=out, device="cpu")

    def decays(trainer):
        return any(
            p is trainer.model.pos_embed for p in trainer.optimizer.param_groups[0]["params"]
        )

    resumed = trainer(run)
    by_shape = sorted(resumed.model.parameters(), key=lambda parameter: parameter.ndim <= 1)
    moments = {number: resumed.optimizer.state[p] for number, p in enumerate(by_shape)}
    torch.testing.assert_close(moments, stored, rtol=0, atol=0)
    assert decays(resumed)
    assert not decays(trainer(None))
    resumed.train_epoch()
    again = trainer(run)
    assert decays(again)
    assert again.optimizer.state[again.model.pos_embed]["step"] == 4
