import copy
import inspect
import math
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import feedline as fl
from feedline.models.file import read_model
from feedline.training.task import Summary
from tests.training import parts
from tests.training.parts import HERE, checkpoint_steps, lines, plan_keys, train

INPUTS = torch.linspace(-2, 2, 40).view(10, 4).sin()
LABELS = (INPUTS[:, 0] > 0).long()
PAIRS = [(INPUTS[:7], LABELS[:7]), (INPUTS[7:], LABELS[7:])]


def linear():
    model = nn.Linear(4, 2)
    model.load_state_dict({"weight": torch.arange(8.0).view(2, 4).cos(), "bias": torch.zeros(2)})
    return model


class Stream(IterableDataset):
    def __iter__(self):
        return zip(INPUTS, LABELS, strict=True)


@pytest.mark.parametrize(
    "data",
    [
        lambda: PAIRS,
        lambda: DataLoader(TensorDataset(INPUTS, LABELS), 7),
        lambda: DataLoader(Stream(), 7),
        lambda: iter(PAIRS),
    ],
)
def test_an_epochs_loss_is_weighted_by_sample_for_any_iterable(data):
    model = linear()
    frozen = torch.optim.SGD(model.parameters(), lr=0)
    loss = functional.cross_entropy(model(INPUTS), LABELS).item()
    for figures in (
        fl.Trainer(model, data(), optimizer=frozen).train_epoch(),
        fl.Trainer(model, optimizer=frozen).train_epoch(data()),
    ):
        assert (figures["loss"], figures["samples"]) == (pytest.approx(loss), 10)


def test_train_is_the_function_even_once_its_subpackage_is_imported():
    assert fl.Trainer.__module__ == "feedline.training.trainer"
    assert inspect.isfunction(fl.train)


def test_the_loss_curve_is_pinned():
    loader = fl.Loader(TensorDataset(INPUTS, LABELS), batch_size=4, workers=0)
    schedule = {"name": "cosine", "warmup_epochs": 1}
    trainer = fl.Trainer(linear(), loader, optimizer="adamw", lr=0.2, schedule=schedule, epochs=5)
    curve = [trainer.train_epoch()["loss"] for _ in range(5)]
    assert curve == pytest.approx([0.267694, 0.085720, 0.029805, 0.028834, 0.026321], rel=1e-4)


@pytest.mark.parametrize(
    ("given", "weights"),
    [
        (None, None),
        ([1, 2, 3], [1.0, 2, 3]),
        ({"red": 4}, [1.0, 1, 4]),
        ("balanced", [1 / 7, 1 / 7, 1 / 2]),
    ],
)
def test_a_plans_flags_reach_the_loss_of_a_plain_loop(tmp_path, given, weights):
    for file in sorted((parts.write_colours(tmp_path) / "train/red").iterdir())[2:]:
        file.unlink()
    stages = [
        {"steps": 3, "size": 8, "flags": {"class_weights": given, "label_smoothing": 0.2}},
        {"steps": 2, "flags": {"class_weights": given}},
    ]
    plan = fl.Plan(**plan_keys(tmp_path, stages=stages, schedule="constant", micro_batch=3))
    loader, model = fl.Loader(plan, workers=0, cache=0), parts.build(3)
    trainer = fl.Trainer(copy.deepcopy(model), loader, device="cpu")
    trainer.fit()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    for batch in map(loader.batch, range(5)):
        optimizer.zero_grad()
        logits, smoothing = model((batch.images / 255 - mean) / std), 0.2 * (batch.step < 3)
        weight = weights and torch.tensor(weights)
        functional.cross_entropy(logits, batch.labels, weight, label_smoothing=smoothing).backward()
        optimizer.step()
    torch.testing.assert_close(trainer.model.state_dict(), model.state_dict())


def test_fit_can_stop_short_of_a_plans_end_and_go_on(colours):
    loader = fl.Loader(fl.Plan(**plan_keys(colours)), workers=0, cache=0)
    trainer = fl.Trainer(parts.build(3), loader)
    trainer.fit(1)
    assert loader.step == 3
    trainer.fit()
    assert loader.step == 12
    with pytest.raises(fl.FeedlineError, match="4 epochs are all done"):
        trainer.train_epoch()


def test_validation_comes_every_so_many_epochs_and_at_the_end(colours, tmp_path):
    stages, heard = [{"epochs": 4, "size": 4}, {"epochs": 3, "val_every": 3}], []
    figures = train(plan_keys(colours, val_every=2, stages=stages), tmp_path, heard.append)
    assert [line["epoch"] for line in lines(tmp_path, "val")] == [1, 3, 5, 6]
    assert [line["step"] for line in heard] == [line["step"] for line in lines(tmp_path)]
    assert heard[-1] == {"kind": "val", "step": 20, "epoch": 6, "stage": "stage1", **figures}


class Scripted(fl.Task):
    """Validation gives the next of `values`, as NumPy numbers."""

    monitor = "score"

    def __init__(self, *values):
        self.values = iter(values)

    def loss(self, model, batch):
        return {"loss": (model(batch[0]).square().sum(), len(batch[0]))}

    def summarise(self, observations):
        value = np.float32(next(self.values))
        return Summary({"score": value, "depth_error": value}, {})


@pytest.mark.parametrize(("monitor", "best", "last"), [(None, 3, 6), ("depth_error", 1, 4)])
def test_the_monitor_decides_the_best_model_and_when_to_stop(tmp_path, monitor, best, last):
    task = Scripted(1, 2, 5, 5, math.nan, 4, 9)
    for _ in range(2):  # a run that has stopped early stays finished
        keys = {"task": task, "early_stop": 3, "monitor": monitor, "out": tmp_path}
        fl.Trainer(linear(), PAIRS, PAIRS, **keys).fit(20)
        assert read_model(tmp_path / "best.safetensors")[1].step == 2 * best
        assert read_model(tmp_path / "model.safetensors")[1].step == 2 * last


def test_a_misspelt_monitor_costs_no_training(colours, tmp_path):
    with pytest.raises(fl.FeedlineError, match='did you mean "macro_f1"'):
        train(plan_keys(colours, monitor="macro-f1"), tmp_path)
    assert checkpoint_steps(tmp_path) == [3]
    train(plan_keys(colours, monitor="macro_f1"), tmp_path)
    assert [line["step"] for line in lines(tmp_path)] == [2, 2, 5, 5, 8, 8, 9, 11, 11]


def test_a_fault_in_the_users_validation_costs_no_training(colours, tmp_path, monkeypatch):
    watch = staticmethod(lambda batch, training: None if training else 1 / 0)
    monkeypatch.setattr(parts.Watched, "watch", watch)
    with pytest.raises(ZeroDivisionError):
        train(plan_keys(colours, task=f"{HERE}:Watched"), tmp_path)
    assert checkpoint_steps(tmp_path) == [3]


@pytest.mark.parametrize("factor", [math.nan, math.inf])
def test_a_loss_that_is_not_finite_names_its_step_and_ids(colours, tmp_path, monkeypatch, factor):
    watch = staticmethod(lambda batch, training: factor if batch.step >= 4 else None)
    monkeypatch.setattr(parts.Watched, "watch", watch)
    keys = plan_keys(colours, task=f"{HERE}:Watched", checkpoint_every=1)
    ids = ", ".join(fl.Loader(fl.Plan(**keys), workers=0).ids(4))
    with pytest.raises(fl.FeedlineError, match=f"at step 4; .* {re.escape(ids)}"):
        train(keys, tmp_path)
    assert checkpoint_steps(tmp_path) == [3, 4]


def test_weights_that_are_not_finite_are_never_saved(tmp_path):
    def cusp(output, target):
        return (output * 0).sqrt()

    with pytest.raises(fl.FeedlineError, match="weights are not finite after step 0"):
        fl.Trainer(linear(), PAIRS[:1], loss=cusp, out=tmp_path).fit(1)
    assert checkpoint_steps(tmp_path) == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"optimizer": "adamv"}, "did you mean"),
        ({"optimizer": {"name": "sgd", "nestrov": True}}, 'did you mean "nesterov"'),
        ({"optimizer": {"name": "sgd", "momentum": -1}}, "sgd refuses its settings"),
        ({"optimizer": torch.optim.SGD(linear().parameters()), "lr": 1}, "leave `lr` out"),
        ({"clip_grads": 1}, 'did you mean "clip_grad"'),
        ({"lr": -1}, "lr"),
        ({"early_stop": 2}, "needs validation data"),
        ({"task": Scripted(), "loss": nn.L1Loss()}, "leave `loss` out"),
        ({"task": Scripted}, "must be an instance"),
        ({"task": fl.Task()}, "must define loss"),
        ({"epochs": None}, r"call fit\(epochs"),
        ({"loader": None}, "no training data"),
        ({"loader": iter(PAIRS)}, "A generator lasts one epoch"),
        ({"loader": [{"x": INPUTS}]}, r"batches of \(input, target\)"),
        ({"val": []}, "gave no samples"),
    ],
)
def test_mistakes_are_explained(keys, message):
    with pytest.raises(fl.FeedlineError, match=message):
        fl.Trainer(linear(), **{"loader": PAIRS, "epochs": 2, **keys}).fit()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"label_smothing": 0.1}, r'stages\[0\].flags.*did you mean "label_smoothing"'),
        ({"label_smoothing": 2}, "label_smoothing"),
        ({"class_weights": [1, 2]}, "2 numbers for 3 classes"),
        ({"class_weights": {"rad": 2}}, 'did you mean "red"'),
    ],
)
def test_mistaken_flags_are_explained(colours, flags, message):
    with pytest.raises(fl.FeedlineError, match=message):
        train(plan_keys(colours, stages=[{"epochs": 1, "size": 4, "flags": flags}]))


def test_a_layer_called_mean_is_not_taken_for_the_normalisation(tmp_path):
    model = nn.Sequential()
    model.mean, model.std = linear(), nn.Softplus()
    fl.Trainer(model, PAIRS, out=tmp_path).fit(1)
    assert read_model(tmp_path / "model.safetensors")[1].mean == pytest.approx(
        [0.485, 0.456, 0.406]
    )


def test_the_average_keeps_a_mask_of_infinities(tmp_path):
    model = linear()
    model.mask = nn.Buffer(torch.tensor([0, -math.inf]))
    fl.Trainer(model, PAIRS, ema=0.9, out=tmp_path).fit(1)
    assert parts.weights(tmp_path)["mask"].tolist() == [0, -math.inf]
