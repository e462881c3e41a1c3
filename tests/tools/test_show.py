from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import feedline as fl
from feedline.cli.main import app
from feedline.errors import FeedlineError
from feedline.plan.plan import resolved_yaml
from feedline.tools import show
from tests.cli.running import feedline, write_classes
from tests.report import plans


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command on a task's tiny plan, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, task="classify"):
        (tmp_path / "plan.yaml").write_text(resolved_yaml(getattr(plans, task)(tmp_path)), "utf-8")
        command = ["show", "plan.yaml", *arguments]
        return CliRunner().invoke(app, command, catch_exceptions=False).output

    return run


@pytest.fixture
def drawn(monkeypatch):
    cards, sheet = [], show.sheet
    monkeypatch.setattr(show, "sheet", lambda some, *rest: cards.extend(some) or sheet(some, *rest))
    return cards


@pytest.mark.parametrize("task", ["classify", "detect", "inpaint", "views"])
@pytest.mark.parametrize(("split", "step"), [("train", 33), ("val", 0)])
def test_it_draws_the_loader_s_batch(run, drawn, task, split, step):
    run("--step", str(step), "--split", split, "--out", "new/x.png", task=task)
    batch = fl.Loader("plan.yaml", split=split, workers=0, cache=0).batch(step)
    assert [card.id for card in drawn] == batch.ids
    with Image.open("new/x.png") as picture:
        assert picture.format == "PNG"
        assert picture.width > drawn[0].picture.width


def test_a_stage_s_first_step_follows_overrides_and_the_limit(run, drawn):
    said = run(
        "--stage", "<i>last", "--set", "stages.0.steps=7", "--samples", "3", "--out", "x.JPG"
    )
    assert said == "Step 7 · epoch 3 · stage <i>last · 3 of 4 samples: x.JPG\n"
    assert [card.id for card in drawn] == fl.Loader(
        fl.Plan.load("plan.yaml", ["stages.0.steps=7"]), cache=0
    ).ids(7)[:3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--step 40", "no step 40; they run from 0 to 39"),
        ("--step -1", "no step -1"),
        ("--split val --step 2", "no validation batch 2; they run from 0 to 1"),
        ("--split test", "the splits are train, val"),
        ("--stage frist", 'did you mean "first"'),
        ("--stage first --step 0", "without --step"),
        ("--out x.gif", "must end in .png or .jpg"),
        ("--out plan.yaml/x.png", "could not be written"),
    ],
)
def test_a_mistake_is_named(run, tmp_path, arguments, message):
    with pytest.raises(FeedlineError, match=message):
        run(*arguments.split())
    assert not (tmp_path / "batch.png").exists()


def test_a_path_after_set_is_relative_to_the_working_directory(run, drawn, tmp_path, monkeypatch):
    run("--samples", "1")
    monkeypatch.chdir(write_classes(tmp_path / "elsewhere/other").parent)
    assert feedline("show", tmp_path / "plan.yaml", "--set", "train=other").status == 0
    assert drawn[-1].id.startswith("other:train/")


@dataclass
class Crops(fl.Target):
    crops: np.ndarray


class FieldRecipe(fl.ImageRecipe):
    targets = (Crops,)


class Harvest(fl.Task):
    data = FieldRecipe()


def fields():
    return [{"image": np.full((8, 8, 3), (0, 200, 0), np.uint8), "crops": [1, 2]}] * 2


def test_a_label_of_the_users_may_be_called_crops(tmp_path):
    data, stage = {"dataset": f"{__name__}:fields"}, {"epochs": 1, "size": 8}
    plan = fl.Plan(task=f"{__name__}:Harvest", train=data, stages=stage, batch_size=2)
    out = tmp_path / "batch.png"
    show.show(plan, out, step=0, stage=None, split="train", samples=2)
    assert (np.asarray(Image.open(out)) == (0, 200, 0)).all(2).sum() == 2 * 288**2
