import copy
import math

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.optim import lr_scheduler

import feedline as fl
from tests.training.parts import plan_keys

BATCH = (torch.ones(2, 1), torch.tensor([0, 1]))


class Rates(fl.Task):
    """Notes the rate of each step."""

    def loss(self, model, batch):
        if model.training:
            self.seen.append(self.trainer.optimizer.param_groups[0]["lr"])
        return {"loss": (model.weight.sum() * 0, 1)}


def rates(data, epochs=None, **keys):
    task = Rates()
    task.seen, task.trainer = [], fl.Trainer(nn.Linear(1, 2), data, task=task, lr=1, **keys)
    task.trainer.fit(epochs)
    return task.seen


def torch_rates(scheduler, steps, **settings):
    optimizer = torch.optim.SGD([nn.Parameter(torch.zeros(1))], lr=1)
    scheduler, seen = scheduler(optimizer, **settings), []
    for _ in range(steps):
        seen.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return pytest.approx(seen)


def loader(colours, *stages, **keys):
    keys = plan_keys(colours, stages=[{"size": 4, **stage} for stage in stages], **keys)
    return fl.Loader(fl.Plan(**keys), workers=0, cache=0)


def test_constant_step_and_cosine_follow_torch():
    data = [BATCH] * 2
    assert rates(data, 3) == [1] * 6
    assert rates(data, 22, schedule="step") == torch_rates(lr_scheduler.StepLR, 44, step_size=20)
    assert rates(data, 5, schedule={"name": "step", "step_size": 2, "gamma": 0.5}) == torch_rates(
        lr_scheduler.StepLR, 10, step_size=4, gamma=0.5
    )
    assert rates(data, 6, schedule={"name": "cosine", "floor": 0.1}) == torch_rates(
        lr_scheduler.CosineAnnealingLR, 12, T_max=12, eta_min=0.1
    )


def test_plateau_follows_torch_and_evaluating_does_not_move_it():
    torch.manual_seed(0)
    data, val = ([(torch.randn(8, 3), torch.randint(2, (8,)))] for _ in range(2))
    model = nn.Linear(3, 2)
    trainer = fl.Trainer(copy.deepcopy(model), data, val, optimizer="sgd", lr=1, schedule="plateau")
    optimizer = torch.optim.SGD(model.parameters(), 1, momentum=0.9)
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, patience=5)
    for _ in range(20):
        optimizer.zero_grad()
        functional.cross_entropy(model(data[0][0]), data[0][1]).backward()
        optimizer.step()
        scheduler.step(functional.cross_entropy(model(val[0][0]), val[0][1]).item())
        trainer.train_epoch()
        trainer.evaluate()
        assert trainer.optimizer.param_groups[0]["lr"] == pytest.approx(scheduler.get_last_lr()[0])
    assert scheduler.get_last_lr()[0] < 0.05


@pytest.mark.parametrize("warmup", [{"warmup_epochs": 2}, {"warmup_steps": 4}])
def test_cosine_begins_where_the_warm_up_ends(warmup):
    seen = rates([BATCH] * 2, 5, schedule={"name": "cosine", "warmup_power": 2, **warmup})
    assert seen[:4] == pytest.approx([1 / 16, 4 / 16, 9 / 16, 1])
    assert seen[4:] == torch_rates(lr_scheduler.CosineAnnealingLR, 6, T_max=6)


class Unsized:
    def __iter__(self):
        return iter([BATCH] * 2)


def test_data_without_a_length_warms_up_by_steps_only():
    assert rates(Unsized(), 2, schedule={"warmup_steps": 4}) == [0.25, 0.5, 0.75, 1]
    assert rates(Unsized(), 2, schedule="cosine") == pytest.approx([1, 1, 0.5, 0.1464466])
    with pytest.raises(fl.FeedlineError, match="give `warmup_steps`"):
        rates(Unsized(), 2, schedule={"warmup_epochs": 1})


def test_a_stage_holds_the_rate_it_finds_and_the_schedule_spans_the_others(colours, caplog):
    held = {"epochs": 1, "hold_lr": True}
    seen = rates(loader(colours, {"epochs": 1}, held, {"epochs": 1}, schedule="cosine"))
    assert seen[:3] + seen[6:] == torch_rates(lr_scheduler.CosineAnnealingLR, 6, T_max=6)
    assert seen[3:6] == pytest.approx([0.5] * 3)
    floored = {"name": "cosine", "floor": 0.05}
    assert rates(loader(colours, {"epochs": 1}, held, schedule=floored))[3:] == [0.05] * 3
    assert "learning rate of 0" not in caplog.text
    assert rates(loader(colours, {"epochs": 1}, held, schedule="cosine"))[3:] == [0] * 3
    assert "Stage stage1 holds a learning rate of 0" in caplog.text


def test_a_lengthened_plan_follows_its_new_schedule(colours, tmp_path):
    rates(loader(colours, {"epochs": 1}, schedule="cosine"), out=tmp_path)
    seen = rates(loader(colours, {"epochs": 3}, schedule="cosine"), out=tmp_path)
    assert seen == pytest.approx([(1 + math.cos(math.pi * step / 9)) / 2 for step in range(3, 9)])


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("cosin", 'did you mean "cosine"'),
        ({"name": "cosine", "patience": 2}, "`patience` does not apply to cosine"),
        ("plateau", "needs validation data"),
        ("cosine", "must know how long training is"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused_before_any_step(schedule, message):
    model = nn.Linear(1, 2)
    before = model.weight.clone()
    with pytest.raises(fl.FeedlineError, match=message):
        fl.Trainer(model, [(BATCH[0], torch.tensor([0, 0]))], schedule=schedule).train_epoch()
    assert torch.equal(model.weight, before)
