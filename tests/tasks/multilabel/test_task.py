import json

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch.nn import functional
from torchvision.ops import sigmoid_focal_loss

import feedline as fl
from feedline.loader.loader import builder_of
from feedline.tasks.common.whole_picture import Outputs
from feedline.tasks.multilabel.scores import label_scores
from feedline.tools.export import export_onnx
from feedline.tools.saved_model import open_model
from feedline.training.setup import make_task
from tests.tasks.value_sets import (
    COLOURS,
    constant,
    first_batch,
    linear,
    lit,
    mean_loss,
    onnx_outputs,
    plan_of,
    source,
)


def exact_match(scores, truth):
    return ((scores >= 0.5) == truth).all(1).mean()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    keys = {"optimizer": {"name": "adam", "lr": 0.2}, "schedule": "cosine"}
    plan = plan_of("multilabel", loss="focal", metrics=f"{__name__}:exact_match", **keys)
    return folder, fl.train(plan, folder, workers=0, cache=0, device="cpu")


def test_figures_are_scikit_learns_with_ties_and_with_a_class_that_never_occurs():
    rng = np.random.default_rng(0)
    truth = (rng.random((200, 4)) < [0.5, 0.1, 0.02, 0]).astype(np.float32)
    scores = (0.3 * truth + 0.7 * rng.random((200, 4)) * [1, 1, 1, 0.5]).round(1)
    figures, _ = label_scores(Outputs(np.arange(200).astype(str), scores, truth), "abcd", 0.5)
    oracles = {
        ("map", "ap"): lambda **how: metrics.average_precision_score(truth, scores, **how),
        ("auc", "auc"): lambda **how: metrics.roc_auc_score(truth, scores, **how),
        ("macro_f1", "f1"): lambda **how: metrics.f1_score(truth, scores >= 0.5, **how),
    }
    truth, scores, expected = truth[:, :3], scores[:, :3], {}
    for (mean, each), oracle in oracles.items():
        expected[mean] = oracle(average="macro")
        expected |= {f"{each}/{c}": v for c, v in zip("abc", oracle(average=None), strict=True)}
    assert figures == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("loss", "flags", "oracle"),
    [
        (None, None, functional.binary_cross_entropy_with_logits),
        (
            "bce",
            {"label_smoothing": 0.2, "class_weights": {"green": 3}},
            lambda logits, targets: functional.binary_cross_entropy_with_logits(
                logits, 0.1 + 0.8 * targets, pos_weight=torch.tensor([1.0, 3, 1])
            ),
        ),
        (
            {"name": "focal", "gamma": 1.5, "alpha": 0.25},
            None,
            lambda logits, targets: sigmoid_focal_loss(logits, targets, 0.25, 1.5, "mean"),
        ),
        ("torch.nn:SoftMarginLoss", None, functional.soft_margin_loss),
    ],
)
def test_losses_are_torchs(loss, flags, oracle):
    loader = fl.Loader(plan_of("multilabel", loss=loss, flags=flags), workers=0)
    task, model, batch = make_task(builder_of(loader)), linear(3), loader.batch(0)
    expected = oracle(model(task.inputs(model, batch.images)), batch.targets)
    torch.testing.assert_close(mean_loss(task, model, batch), expected)


def test_a_run_learns_and_its_predictions_have_its_figures(run):
    folder, figures = run
    items = lit(31, seed=1)
    found = fl.load_model(folder, trust_code=True).predict([item["image"] for item in items])
    scores = np.array([list(each["scores"].values()) for each in found])
    truth = [item["targets"] for item in items]
    assert figures["map"] == pytest.approx(metrics.average_precision_score(truth, scores))
    assert figures["exact_match"] == pytest.approx(28 / 31)  # three pictures lie
    assert set(found[0]["labels"]) == set(np.array(COLOURS)[truth[0]])


def test_the_export_gives_the_scores_of_predict(run, tmp_path):
    images = [item["image"] for item in lit(5)]
    export_onnx(open_model(run[0], False, True, torch.device("cpu")), tmp_path / "model.onnx")
    found = fl.load_model(run[0], trust_code=True).predict(images)
    scores = [list(each["scores"].values()) for each in found]
    np.testing.assert_allclose(onnx_outputs(tmp_path / "model.onnx", images), scores, atol=1e-5)


def test_the_worst_mistakes_are_the_pictures_that_lie(run):
    mistakes = json.loads((run[0] / "validation.json").read_text())["mistakes"]
    assert {each["id"] for each in mistakes} == {"val:9", "val:19", "val:29"}
    page = (run[0] / "report.html").read_text("utf-8")
    assert all(words in page for words in ("Worst mistakes", "missed ", "added ", "Mean AP"))


def test_a_table_has_the_names_and_every_score():
    task, batch = fl.tasks.Multilabel(), first_batch(plan_of("multilabel"))
    task.classes, batch.targets = COLOURS, torch.tensor([[0.0, 1, 1]] * 8)
    rows = task.table_rows(constant(0, -1, 2), batch, truth=True)
    scores = dict(zip(COLOURS, torch.tensor([0.0, -1, 2]).sigmoid().tolist(), strict=True))
    assert rows[0] == pytest.approx({"label": "red blue", "truth": "green blue"} | scores)


def test_sources_are_joined_by_name_after_renaming():
    first = source("lit", classes=["blue"])
    second = source("lit", "other", seed=2) | {"rename": {"green": "blue", "red": "warm"}}
    loader = fl.Loader(
        plan_of("multilabel", train=[first, second], val=[], batch_size=40), workers=0
    )
    batch, sets = loader.batch(0), {"train": lit(), "other": lit(seed=2)}
    assert loader.classes == ["blue", "warm"]
    for id_, targets in zip(batch.ids, batch.targets.tolist(), strict=True):
        name, number = id_.split(":")
        red, green, blue = sets[name][int(number)]["targets"]
        assert targets == ([blue, 0] if name == "train" else [blue or green, red])
