"""A plan's `loss` and `metrics`."""

import json

import pytest
import torch
from sklearn.metrics import cohen_kappa_score, log_loss
from torch.nn import functional

import feedline as fl
from feedline.loader.loader import builder_of
from feedline.training.setup import make_task
from tests.training import parts
from tests.training.parts import plan_keys, train, weights

NOTED = []


def Scaled(outputs, targets, factor=1):  # a reference keeps its capitals
    return factor * functional.cross_entropy(outputs, targets)


def kappa(scores, truth):
    NOTED.append((scores, truth))
    return cohen_kappa_score(truth, scores.argmax(1))


def accuracy(scores, truth):
    return 1


def by_class(scores, truth):
    return scores.mean(0)


def test_the_users_loss_is_trained_on_with_its_settings(colours, tmp_path):
    train(plan_keys(colours), tmp_path / "usual")
    loss = {"name": f"{__name__}:Scaled", "factor": 2}
    train(plan_keys(colours, loss=loss, optimizer={"name": "sgd", "lr": 0.05}), tmp_path / "own")
    torch.testing.assert_close(weights(tmp_path / "own"), weights(tmp_path / "usual"))


def test_the_users_metric_gets_the_whole_set_and_may_be_monitored(colours, tmp_path):
    keys = plan_keys(colours, metrics=[f"{__name__}:kappa"], monitor="kappa")
    figures = train(keys, tmp_path)
    scores, truth = NOTED[-1]
    assert truth.tolist() == [0] * 3 + [1] * 3 + [2] * 3
    assert figures["loss"] == pytest.approx(log_loss(truth, scores), rel=1e-5)
    assert figures["kappa"] == cohen_kappa_score(truth, scores.argmax(1))


@pytest.mark.parametrize("loss", ["focal", f"{__name__}:Scaled"])
def test_another_loss_keeps_the_mistakes_and_predict(colours, tmp_path, loss):
    train(plan_keys(colours, loss=loss, stages={"steps": 1, "size": 8}), tmp_path)
    assert json.loads((tmp_path / "validation.json").read_text())["mistakes"]
    model = fl.load_model(tmp_path, trust_code=True)
    assert model.predict([colours / "val/red/0.png"])[0]["label"] in parts.COLOURS


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"loss": "focus"}, "loss: name is .* cross_entropy or focal"),
        ({"loss": {"gamma": 1}}, "`gamma` goes with `name: focal`"),
        ({"loss": {"name": f"{__name__}:Scaled", "gamma": 1}}, "cannot be called as f"),
        ({"metrics": "aucc"}, 'did you mean "auc"'),
        ({"metrics": f"{__name__}:accuracy"}, "another figure is called accuracy"),
        ({"metrics": f"{__name__}:by_class"}, "must return one number"),
        ({"loss": "focal", "task": f"{parts.HERE}:TwoCounts"}, "brings its own"),
    ],
)
def test_a_mistake_is_named(colours, keys, message):
    with pytest.raises(fl.FeedlineError, match=message):
        train(plan_keys(colours, **keys))


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"loss": "focal"}, "brings its own"), ({"metrics": f"{__name__}:kappa"}, "keeps no scores")],
)
def test_a_detector_takes_neither(boxes, keys, message):
    loader = fl.Loader(fl.Plan(**parts.detect_keys(boxes, **keys)), workers=0)
    with pytest.raises(fl.FeedlineError, match=message):
        make_task(builder_of(loader))
