import json

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch.nn import functional

import feedline as fl
from feedline.report.wording import is_best_low
from feedline.tasks.common.whole_picture import Outputs
from feedline.tasks.regress.scores import value_scores
from feedline.tools.evaluate import evaluate_model
from feedline.tools.export import export_onnx
from feedline.tools.saved_model import open_model
from tests.tasks.value_sets import (
    HERE,
    constant,
    first_batch,
    linear,
    measured,
    onnx_outputs,
    plan_of,
    source,
)

ORACLES = {
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
}
IMAGES, TRUTH = zip(*measured(31, seed=1), strict=True)


def train(plan, out=None):
    return fl.train(plan, out, workers=0, cache=0, device="cpu")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return folder, train(plan_of("regress", ema=0.9, monitor="rmse/price"), folder)


def test_figures_are_scikit_learns_also_for_a_constant_column():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(50, 3)) * [1, 100, 0] + 7
    guesses = truth + rng.normal(size=(50, 3))
    figures, _ = value_scores(Outputs(np.arange(50).astype(str), guesses, truth), "abc")
    expected = {name: oracle(truth, guesses) for name, oracle in ORACLES.items()}
    for name, oracle in ORACLES.items():
        each = oracle(truth, guesses, multioutput="raw_values")
        expected |= {f"{name}/{column}": value for column, value in zip("abc", each, strict=True)}
    assert figures == pytest.approx(expected, rel=1e-12)


def test_columns_of_any_size_are_learnt_alike_and_predicted_in_their_units(run):
    folder, figures = run
    assert min(figures["r2/price"], figures["r2/tiny"]) > 0.95
    found = fl.load_model(folder, trust_code=True).predict(list(IMAGES))
    values = [list(each["values"].values()) for each in found]
    for name, oracle in ORACLES.items():
        assert figures[name] == pytest.approx(oracle(TRUTH, values), rel=1e-4)


def test_the_export_gives_the_same_units(run, tmp_path):
    export_onnx(open_model(run[0], False, True, torch.device("cpu")), tmp_path / "model.onnx")
    found = fl.load_model(run[0], trust_code=True).predict(list(IMAGES))
    values = [list(each["values"].values()) for each in found]
    np.testing.assert_allclose(onnx_outputs(tmp_path / "model.onnx", IMAGES), values, rtol=1e-3)


def test_the_report_plots_the_answers_and_shows_the_largest_errors(run):
    worst = json.loads((run[0] / "validation.json").read_text())["mistakes"][0]
    truth = TRUTH[int(worst["id"].partition(":")[2])][worst["column"] == "tiny"]
    assert worst["truth"] == pytest.approx(truth)
    page = (run[0] / "report.html").read_text("utf-8")
    assert all(words in page for words in ("R²", "against the truth", ", taken for "))


def test_a_plans_weights_are_measured_in_their_own_units(run):
    model = {"name": f"{HERE}:linear", "weights": run[0] / "model.safetensors"}
    plan = plan_of("regress", model=model, train=source("measured", count=3, seed=7))
    figures = evaluate_model(plan, workers=0, device="cpu")
    assert figures["rmse"] == pytest.approx(run[1]["rmse"], rel=1e-4)


def test_weights_pass_between_a_regressor_and_a_classifier(run, tmp_path):
    def starting_from(folder):
        return {"name": f"{HERE}:linear", "weights": folder / "model.safetensors"}

    assert train(plan_of("multilabel", model=starting_from(run[0])), tmp_path)["auc"] > 0.8
    assert train(plan_of("regress", model=starting_from(tmp_path)))["r2"] > 0.9


@pytest.mark.parametrize(
    ("loss", "oracle"),
    [
        (None, functional.mse_loss),
        ("l1", functional.l1_loss),
        ({"name": "huber", "delta": 0.5}, lambda *pair: functional.huber_loss(*pair, delta=0.5)),
        ("torch.nn.functional:l1_loss", None),
    ],
)
def test_losses_by_name_count_in_standard_deviations_and_the_users_in_the_units(loss, oracle):
    plan, model = plan_of("regress", loss=loss), linear(2)
    loader, val = (fl.Loader(plan, split=split, workers=0) for split in ("train", "val"))
    found = fl.Trainer(model, loader, val, device="cpu").evaluate()["loss"]
    values = model(fl.Task.inputs(model, torch.from_numpy(np.stack(IMAGES)).movedim(-1, 1)))
    std = np.std([targets for _, targets in measured()], axis=0) if oracle else 1
    pair = (torch.tensor(np.array(each) / std) for each in (values.tolist(), TRUTH))
    assert found == pytest.approx((oracle or functional.l1_loss)(*pair).item(), rel=1e-4)


def test_columns_are_joined_by_name_and_none_may_be_missing():
    turned = source("measured", "turned", classes=["tiny", "price"])
    batch = first_batch(plan_of("regress", train=[source("measured"), turned]))
    assert (batch.targets[:, 0] == 50_000 + 100 * batch.images[:, 0, 0, 0].float()).all()
    short = source("measured", "short", classes=["price"])
    with pytest.raises(fl.FeedlineError, match='those of "short" are price'):
        first_batch(plan_of("regress", train=[source("measured"), short]))


def test_a_table_has_each_column_and_its_truth():
    task, batch = fl.tasks.Regress(), first_batch(plan_of("regress"))
    task.classes, (price, tiny) = ["price", "tiny"], batch.targets[0].tolist()
    rows = task.table_rows(constant(1, 2), batch, truth=True)
    assert rows[0] == {"truth/price": price, "truth/tiny": tiny, "price": 1, "tiny": 2}
    task.classes = ["label", "id"]
    assert task.table_rows(constant(1, 2), batch, truth=False)[0] == {"label": 1, "score/id": 2}


def test_an_output_that_could_be_broadcast_is_refused():
    model = torch.nn.Sequential(linear(1), torch.nn.Flatten(0))
    plan = plan_of("regress", train=source("measured", classes=["price"]), val=[])
    with pytest.raises(fl.FeedlineError, match=r"must return \[batch, 1\], but it returned \[8\]"):
        fl.Trainer(model, fl.Loader(plan, workers=0)).train_epoch()


def test_the_figure_decides_what_is_best_and_not_the_name_of_its_column():
    assert all(map(is_best_low, ["rmse/age", "val/mae/age", "val/loss"]))
    assert not any(map(is_best_low, ["r2/error", "ap/loss", "errors/r2"]))
