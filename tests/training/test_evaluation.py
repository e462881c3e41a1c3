import copy
import random

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import feedline as fl
from tests.training.parts import assert_identical, build, plan_keys, train, write_colours


def evaluated(outputs, targets, sizes, **keys):
    model = nn.Identity()
    model.unused = nn.Parameter(torch.zeros(1))
    batches = list(zip(outputs.split(sizes), targets.split(sizes), strict=True))
    return fl.Trainer(model, device="cpu", **keys).evaluate(batches)


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("micro_batch", [None, 4])
def test_figures_equal_scikit_learns_with_uneven_batches(micro_batch):
    torch.manual_seed(0)
    labels = torch.multinomial(torch.tensor([9.0, 5, 3, 2, 1, 1, 0, 1]), 101, replacement=True)
    logits = torch.randn(101, 8) + nn.functional.one_hot(labels, 8)
    scores, guesses, classes = logits.double().softmax(1), logits.argmax(1), range(8)
    seen = labels.unique()
    assert evaluated(logits, labels, [64, 36, 1], micro_batch=micro_batch) == pytest.approx(
        {
            "loss": metrics.log_loss(labels, scores, labels=classes),
            "accuracy": metrics.accuracy_score(labels, guesses),
            "top5": metrics.top_k_accuracy_score(labels, scores, k=5, labels=classes),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, guesses),
            "macro_f1": metrics.f1_score(labels, guesses, average="macro"),
            "auc": metrics.roc_auc_score(nn.functional.one_hot(labels)[:, seen], scores[:, seen]),
            "samples": 101,
        }
    )


@pytest.mark.parametrize("ignored", [-100, 2])
def test_weights_and_ignored_targets_have_their_true_divisor(ignored):
    torch.manual_seed(0)
    logits, labels = torch.randn(30, 3), torch.randint(2, (30,))
    labels[:12] = ignored
    loss = nn.CrossEntropyLoss(torch.tensor([1.0, 7, 2]), ignore_index=ignored)
    figures = evaluated(logits, labels, [10, 15, 5], loss=loss)
    assert figures["loss"] == pytest.approx(loss(logits, labels).item())
    assert figures["accuracy"] == metrics.accuracy_score(labels[12:], logits[12:].argmax(1))


def test_regression_has_a_loss_and_no_accuracy():
    outputs, targets = torch.arange(10.0).view(5, 2), torch.zeros(5, 2)
    assert evaluated(outputs, targets, [4, 1], loss=nn.L1Loss()) == {"loss": 4.5, "samples": 5}


def test_evaluating_changes_no_training_state():
    class Noisy(TensorDataset):
        def __getitem__(self, index):
            random.random(), np.random.random(), torch.rand(1)  # noqa: NPY002
            return super().__getitem__(index)

    def state():
        return copy.deepcopy(
            [model.state_dict(), trainer.optimizer.state_dict()["state"], torch.get_rng_state(),
             trainer.optimizer.param_groups[0]["lr"], [each.training for each in model.modules()],
             random.getstate()[1], np.random.get_state()[1:3]]  # noqa: NPY002
        )  # fmt: skip

    model = build(2, dropout=0.5, norm=True)
    data = DataLoader(Noisy(torch.randn(6, 3, 4, 4), torch.arange(6) % 2), 3)
    trainer = fl.Trainer(model, data, data, schedule="cosine", epochs=3, device="cpu")
    trainer.train_epoch()
    model[0].eval()
    before = state()
    assert trainer.evaluate() == trainer.evaluate()
    assert_identical(state(), before)


def test_several_sources_are_also_measured_apart(colours, tmp_path):
    other = write_colours(tmp_path / "other", train=1, val=2)
    val = [{"path": str(colours), "name": "a"}, {"path": str(other), "name": "b"}]
    both, alone = (train(plan_keys(colours, val=sources)) for sources in (val, val[1:]))
    assert (both["a/samples"], both["b/samples"], both["samples"]) == (9, 6, 15)
    assert {name: both[f"b/{name}"] for name in alone} == pytest.approx(alone)
    assert both["loss"] == pytest.approx((9 * both["a/loss"] + 6 * both["b/loss"]) / 15)


def test_a_bad_validation_record_is_counted_as_skipped(tmp_path):
    (write_colours(tmp_path) / "val/red/0.png").write_bytes(b"not a picture")
    figures = train(plan_keys(tmp_path))
    assert (figures["samples"], figures["skipped"]) == (8, 1)
