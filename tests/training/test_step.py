import copy
import math

import pytest
import timm
import timm.optim
import torch
from torch import nn
from torch.nn import functional

import feedline as fl
from feedline.plan.training import TrainingKeys
from feedline.tasks.classify import Pairs
from feedline.training import average as averaging
from feedline.training.ranks.group import Group
from feedline.training.step import TrainStep
from tests.training.parts import HERE, assert_identical, plan_keys, train, weights


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3))


@pytest.fixture
def data(model):
    return [(torch.randn(size, 4), torch.arange(size) % 3) for size in (7, 8, 2)]


def plain_steps(model, optimizer, data, loss=functional.cross_entropy, clip=None):
    for inputs, target in data:
        optimizer.zero_grad()
        loss(model(inputs), target).backward()
        if clip:
            assert nn.utils.clip_grad_norm_(model.parameters(), clip) > clip
        optimizer.step()
    return model.state_dict()


def trained(model, data, **keys):
    trainer = fl.Trainer(copy.deepcopy(model), data, device="cpu", **keys)
    trainer.train_epoch()
    return trainer.model.state_dict()


@pytest.mark.parametrize(
    ("given", "kind", "settings"),
    [
        (None, "Adam", {}),
        ("adamw", "AdamW", {}),
        ("SGD", "SGD", {"momentum": 0.9}),
        ("rmsprop", "RMSprop", {}),
        ("adagrad", "Adagrad", {}),
        ({"name": "adam", "betas": [0.5, 0.6], "weight_decay": 0.1}, "Adam",
         {"betas": (0.5, 0.6), "weight_decay": 0.1}),
    ],
)  # fmt: skip
def test_optimizers_equal_plain_torch(model, data, given, kind, settings):
    ours = trained(model, data * 3, optimizer=given)
    optimizer = getattr(torch.optim, kind)(model.parameters(), lr=1e-3, **settings)
    torch.testing.assert_close(ours, plain_steps(model, optimizer, data * 3))


def test_a_torch_optimizer_is_used_as_it_is(model, data):
    twin = copy.deepcopy(model)
    optimizer = torch.optim.Adamax(model.parameters())
    trainer = fl.Trainer(model, data, optimizer=optimizer, device="cpu")
    trainer.train_epoch()
    assert trainer.optimizer is optimizer
    theirs = plain_steps(twin, torch.optim.Adamax(twin.parameters()), data)
    torch.testing.assert_close(model.state_dict(), theirs)


def test_biases_can_be_spared_the_weight_decay(model, data):
    optimizer = {"name": "sgd", "lr": 0.5, "weight_decay": 1, "decay_biases": False}
    after = trained(model, data[:1], optimizer=optimizer, loss=lambda output, _: output * 0)
    torch.testing.assert_close(after["0.weight"], model[0].weight / 2)
    assert torch.equal(after["0.bias"], model[0].bias)


@pytest.mark.parametrize("micro_batch", [None, 1, 3])
@pytest.mark.parametrize(
    "loss",
    [
        nn.CrossEntropyLoss(),
        nn.CrossEntropyLoss(torch.tensor([1, 5, 0.2]), label_smoothing=0.1),
        nn.CrossEntropyLoss(ignore_index=1),
        nn.NLLLoss(torch.tensor([1, 5, 0.2]), ignore_index=0),
        nn.MultiMarginLoss(),
    ],
)
def test_the_clipped_gradient_is_the_whole_batchs(model, data, loss, micro_batch):
    keys = {"optimizer": "sgd", "lr": 0.5, "loss": loss, "micro_batch": micro_batch}
    for clip in (None, 0.01):
        twin = copy.deepcopy(model)
        optimizer = torch.optim.SGD(twin.parameters(), 0.5, momentum=0.9)
        torch.testing.assert_close(
            trained(model, data, clip_grad=clip, **keys),
            plain_steps(twin, optimizer, data, loss, clip),
        )


def test_a_batch_of_ignored_targets_teaches_nothing(model, data):
    ignored = [(data[0][0], torch.full((7,), -100))]
    assert_identical(trained(model, ignored, optimizer="sgd"), model.state_dict())


def test_micro_batches_equal_the_whole_batch_with_two_different_counts(colours, tmp_path):
    for most in (None, 2):
        train(plan_keys(colours, task=f"{HERE}:TwoCounts", micro_batch=most), tmp_path / str(most))
    torch.testing.assert_close(weights(tmp_path / "2"), weights(tmp_path / "None"))


def test_learning_the_counts_leaves_batch_norm_and_dropout_alone(colours, tmp_path):
    for most in (None, 7):
        keys = plan_keys(colours, noisy=True, task=f"{HERE}:TwoCounts", micro_batch=most)
        train(keys, tmp_path / str(most))
    torch.testing.assert_close(weights(tmp_path / "7"), weights(tmp_path / "None"))


def test_the_average_is_what_is_evaluated_and_saved(model, data, tmp_path, monkeypatch):
    monkeypatch.setattr(averaging, "RAMP", 2)
    model.insert(0, nn.BatchNorm1d(4))
    trainer = fl.Trainer(copy.deepcopy(model), data, lr=0.1, ema=0.9, out=tmp_path, device="cpu")
    trainer.train_epoch()
    optimizer, average = torch.optim.Adam(model.parameters(), 0.1), copy.deepcopy(model).eval()
    for updates, batch in enumerate(data, 1):
        decay = 0.9 * (1 - math.exp(-updates / 2))
        now = plain_steps(model, optimizer, [batch])
        for name, value in average.state_dict().items():
            mixed = decay * value + (1 - decay) * now[name]
            value.copy_(mixed if value.is_floating_point() else now[name])
    torch.testing.assert_close(weights(tmp_path), average.state_dict())
    loss = functional.cross_entropy(average(data[0][0]), data[0][1]).item()
    assert trainer.evaluate(data[:1])["loss"] == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("micro_batch", [None, 3])
@pytest.mark.parametrize(("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.half)])
def test_half_precision_is_used_and_stays_near_fp32(model, data, precision, dtype, micro_batch):
    keys = {"optimizer": "sgd", "lr": 0.3, "clip_grad": 0.3, "micro_batch": micro_batch}
    exact, seen = trained(model, data[:2], **keys), set()
    model.register_forward_hook(lambda _, inputs, output: seen.add(output.dtype))
    half = trained(model, data[:2], precision=precision, **keys)
    torch.testing.assert_close(half, exact, rtol=0, atol=3e-3)
    assert seen == {dtype}


def test_an_fp16_overflow_skips_the_step_and_training_goes_on(model, data):
    def steep(output, target):
        return 1000 * functional.cross_entropy(output, target)

    assert_identical(trained(model, data, loss=steep, precision="fp16"), model.state_dict())
    later = trained(model, data * 6, loss=steep, precision="fp16")
    assert later["0.weight"].isfinite().all()
    assert not torch.equal(later["0.weight"], model[0].weight)


def test_compiling_keeps_the_weights_and_their_names(colours, tmp_path, monkeypatch):
    graphs, compile_ = [], torch.compile

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda model: compile_(model, backend=backend))
    for compiled in (False, True):
        train(plan_keys(colours, compile=compiled), tmp_path / str(compiled))
    assert graphs
    torch.testing.assert_close(weights(tmp_path / "True"), weights(tmp_path / "False"))


@pytest.mark.parametrize("decay_biases", [False, True, None])
def test_what_a_model_exempts_from_decay_is_spared_along_with_biases(decay_biases):
    model = timm.create_model("test_vit")
    model.no_weight_decay = lambda: {"pos_embed", "blocks.*.attn.qkv.weight"}
    keys = {"name": "adamw", "weight_decay": 0.1, "decay_biases": decay_biases}
    ours = fl.Trainer(model, [], optimizer=keys, device="cpu").optimizer
    theirs = timm.optim.create_optimizer_v2(
        model, "adamw", weight_decay=0.1, filter_bias_and_bn=decay_biases is False
    )
    decays = [
        {p: group["weight_decay"] for group in each.param_groups for p in group["params"]}
        for each in (ours, theirs)
    ]
    if decay_biases is False:
        assert decays[0] == decays[1]
        assert decays[0][model.pos_embed] == decays[0][model.blocks[1].attn.qkv.weight] == 0
    else:
        assert set(decays[0].values()) == {0.1}


@pytest.mark.parametrize(
    ("sizes", "keys", "message"),
    [
        ((4, 1), {}, "this batch has 1 sample.*`batch_size` to 2.*drop_last"),
        ((3,), {"micro_batch": 2}, "`micro_batch: 2` leaves.*of the 3 samples.*to 3 or more"),
        ((4,), {"micro_batch": 1}, "`micro_batch: 1` leaves.*to 3 or more"),
    ],
)
def test_one_sample_under_batch_norm_is_explained(model, sizes, keys, message):
    data = [(torch.randn(size, 4), torch.arange(size) % 3) for size in sizes]
    with pytest.raises(fl.FeedlineError, match=f"Batch norm.*{message}"):
        trained(model.append(nn.BatchNorm1d(3)), data, **keys)


def test_a_ranks_share_of_one_sample_under_batch_norm_is_explained(model):
    group, model = Group(torch.device("cpu")), model.append(nn.BatchNorm1d(3))
    train_step = TrainStep(
        model, Pairs(), torch.optim.SGD(model.parameters()), TrainingKeys(), group
    )
    group.rank, group.size = 3, 4
    with pytest.raises(fl.FeedlineError, match=r"rank 3 of 4.*`batch_size` to 8.*sync_bn"):
        train_step.step((torch.randn(1, 4), torch.tensor([0])), 7)


def test_one_sample_trains_where_batch_norm_has_several_pixels():
    model = nn.Sequential(nn.BatchNorm2d(3), nn.Flatten())
    after = trained(model, [(torch.randn(1, 3, 2, 2), torch.tensor([0]))])
    assert after["0.num_batches_tracked"] == 1
