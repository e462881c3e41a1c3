import csv
import json
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import nn

import feedline as fl
from tests.cli.running import feedline
from tests.training.processes import run_ranks

EXAMPLES = Path(__file__).parents[3] / "examples"
HERE = "tests.tasks.unlabelled.test_task"
PIXELS = np.random.default_rng(0).integers(0, 256, (12, 20, 20, 3), np.uint8)


class Classified(list):
    classes = ("a", "b")


def items(form):
    forms = {
        "bare": lambda n: PIXELS[n],
        "classes": lambda n: (PIXELS[n], n % 2),
        "pairs": lambda n: (PIXELS[n], f"number {n}"),
        "dicts": lambda n: {"image": PIXELS[n], "captions": [f"number {n}"]},
        "wrong": lambda n: {"image": PIXELS[n], "captions": [n]},
    }
    return (Classified if form == "classes" else list)(map(forms[form], range(len(PIXELS))))


def plan_of(form, task="unlabelled", **stage):
    source = {"dataset": f"{HERE}:items", "args": {"form": form}}
    return {"task": task, "train": [source], "stages": [{"steps": 3, "size": 8} | stage]}


def first_batch(form, **stage):
    return next(iter(fl.Loader(fl.Plan(**plan_of(form, **stage), batch_size=4), workers=0)))


def shout(record, rng):
    record.captions = [text.upper() for text in record.captions]
    return record


@pytest.mark.parametrize("form", ["bare", "classes", "pairs", "dicts"])
def test_a_dataset_may_give_captions_or_not(form):
    batch = first_batch(form, transforms=[f"{HERE}:shout"])
    texts = [[f"NUMBER {id_.partition(':')[2]}"] for id_ in batch.ids]
    assert batch.captions == (texts if form in ("pairs", "dicts") else [[]] * 4)


def test_a_mosaic_has_the_captions_of_its_pictures():
    assert {len(texts) for texts in first_batch("pairs", transforms=["mosaic"]).captions} == {4}


def test_what_is_no_text_and_training_without_a_loss_are_refused():
    with pytest.raises(fl.FeedlineError, match="a string or a list of strings"):
        first_batch("wrong")
    with pytest.raises(fl.FeedlineError, match="no loss of its own"):
        fl.train(fl.Plan(**plan_of("classes"), model="test_resnet"), workers=0)


def test_the_demo_is_shown_trained_used_and_exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("plan.yaml").write_text(fl.tasks.Unlabelled().write_demo(tmp_path))
    try:
        shorter = ["--set", "stages.0.epochs=3", "--workers", 0]
        assert feedline("train", "plan.yaml", *shorter, "--out", "run").status == 0
        lines = map(json.loads, Path("run/metrics.jsonl").read_text().splitlines())
        first, *_, last = (line["loss"] for line in lines if line["kind"] == "val")
        assert last < first
        page = Path("run/report.html").read_text("utf-8")
        assert "views: 2 of 32 × 32" in page
        assert "a star" in page

        Image.open("shapes/000.jpg").resize((32, 32)).save("one.png")
        assert feedline("predict", "run", "one.png", "--trust-code", "--csv", "t.csv").status == 0
        (row,) = csv.DictReader(Path("t.csv").read_text().splitlines())
        assert feedline("export", "run", "--trust-code", "--out", "model.onnx").status == 0
        images = np.asarray(Image.open("one.png")).transpose(2, 0, 1)[None]
        (features,) = onnxruntime.InferenceSession("model.onnx").run(None, {"images": images})
        assert features.shape == (1, len(row) - 1)
        assert features.shape[1] > 8
    finally:
        sys.modules.pop("pairs", None)

    assert feedline("init", "shapes", "--task", "unlabelled", "--out", "own.yaml").status == 0
    batch = next(iter(fl.Loader(fl.Plan.load("own.yaml"), workers=0)))
    assert batch.crops["views"].shape[1:] == (2, 3, 96, 96)
    assert all(texts[0].startswith("a ") for texts in batch.captions)


def test_show_draws_every_crop(tmp_path):
    Image.new("RGB", (40, 40), (200, 0, 0)).save(tmp_path / "red.png")
    groups = {"large": {"count": 2, "size": 32}, "small": {"count": 5, "size": 16}}
    groups["small"]["transforms"] = [{"solarize": {"p": 1}}]
    keys = {"task": "unlabelled", "batch_size": 1, "train": ["."]}
    (tmp_path / "plan.yaml").write_text(
        json.dumps(keys | {"stages": [{"steps": 1, "crops": groups}]})
    )
    assert feedline("show", tmp_path / "plan.yaml", "--out", tmp_path / "out.png").status == 0
    drawn = np.asarray(Image.open(tmp_path / "out.png"))
    large, small = ((drawn == (red, 0, 0)).all(2).sum() for red in (200, 55))
    assert small / large == pytest.approx(5 * 16**2 / (2 * 32**2), rel=0.05)


class Plain(nn.Module):
    """Without batch norm, whose statistics are each rank's own."""

    def __init__(self, num_classes):
        super().__init__()
        self.body, self.head = nn.Linear(3 * 8 * 8, 8), nn.Linear(8, 4)

    def forward(self, images):
        return self.body(images.flatten(1)).tanh()


def train_simclr(out):
    sys.path.insert(0, str(EXAMPLES))
    keys = plan_of("bare", "simclr:SimCLR", crops={"views": {"count": 2}})
    keys["train"][0]["holdout"] = 2
    rates = {"optimizer": {"name": "sgd", "lr": 0.5}, "model": f"{HERE}:Plain"}
    fl.train(fl.Plan(**keys, **rates, batch_size=5), out, workers=0, device="cpu")


def test_simclr_on_ranks_with_unequal_shares_learns_as_on_one(tmp_path):
    for count in (1, 2):
        run_ranks(count, train_simclr, tmp_path / str(count), logs=tmp_path)
    one, two = (load_file(tmp_path / count / "model.safetensors") for count in "12")
    torch.testing.assert_close(two, one, rtol=1e-4, atol=1e-5)


def test_simclrs_loss_is_the_papers(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    simclr, model = import_module("simclr"), Plain(0)
    del sys.modules["simclr"]
    batch, task = first_batch("bare", crops={"views": {"count": 2}}), simclr.SimCLR()
    total, count = task.loss(model, batch)["loss"]
    z = [model.head(model(task.inputs(model, crops))) for crops in batch.crops["views"]]
    terms = []
    for picture, view in np.ndindex(4, 2):
        like = {
            (p, v): (torch.cosine_similarity(z[picture][view], z[p][v], 0) / 0.2).exp()
            for p, v in np.ndindex(4, 2)
            if (p, v) != (picture, view)
        }
        terms.append(-(like[picture, 1 - view] / sum(like.values())).log())
    torch.testing.assert_close(total / count, torch.stack(terms).mean())
