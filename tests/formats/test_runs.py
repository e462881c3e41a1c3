"""The runs that `store_runs.py` stored, one for each kind of task, still open whole."""

import json
import sys
import tarfile

import pytest
import torch
from safetensors.torch import load_file

import feedline as fl
from feedline.loader.loader import builder_of
from feedline.plan.tasks import TASKS
from feedline.training.run import plan_model
from tests.formats.store_runs import PLANS, RUNS, predicted


def test_every_task_that_format_1_began_without_has_a_stored_run():
    assert TASKS.keys() - PLANS.keys() == {"classify", "detect", "inpaint", "views"}


@pytest.mark.parametrize("task", PLANS)
def test_a_model_file_predicts_what_it_predicted_and_its_checkpoint_resumes(
    tmp_path, monkeypatch, task
):
    with tarfile.open(RUNS / f"{task}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        expected = json.loads((tmp_path / "predicted.json").read_text())
        assert predicted(tmp_path) == pytest.approx(expected, rel=1e-3, abs=5e-3)

        loader = fl.Loader(tmp_path / "plan.yaml", workers=0)
        model = plan_model(builder_of(loader)).model
        stored = load_file(tmp_path / "run/model.safetensors")
        trainer = fl.Trainer(model, loader, out=tmp_path / "run", device="cpu")
        assert loader.step == 2
        torch.testing.assert_close(model.state_dict(), stored, rtol=0, atol=0)
        assert max(int(state["step"]) for state in trainer.optimizer.state.values()) == 2
        assert trainer.fit()["loss"] > 0
        assert max(int(state["step"]) for state in trainer.optimizer.state.values()) == 4
    finally:
        sys.modules.pop("spread", None)
