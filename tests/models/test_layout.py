import copy

import pytest
import timm
import torch
from torch import nn
from torch.nn import functional

import feedline as fl
from feedline.models.layout import needs_contiguous
from tests.training.parts import plan_keys, train, write_colours

CPU = torch.device("cpu")


def narrow(num_classes):
    """It fails before oneDNN can, if its second convolution would run in channels-last."""

    def require_contiguous(layer, inputs):
        assert inputs[0].is_contiguous()
        assert layer.weight.stride() == (4, 1, 1, 1)

    layers = [nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(4, 8, 1, stride=2)]
    layers[1].register_forward_pre_hook(require_contiguous)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, num_classes))


class OwnInputs(fl.Task):
    def loss(self, model, batch):
        total = functional.cross_entropy(model(batch.images / 255), batch.labels, reduction="sum")
        return {"loss": (total, len(batch.ids))}


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    return write_colours(tmp_path_factory.mktemp("colours"), train=2, val=1)


@pytest.mark.parametrize(
    ("name", "needs"),
    [
        *((name, True) for name in ("repvgg_a0", "mobileone_s0", "fastvit_s12")),
        *((name, False) for name in ("resnet18", "mobilenetv3_small_050")),
    ],
)
def test_only_a_narrow_strided_pointwise_convolution_on_a_cpu_needs_it(name, needs):
    with torch.device("meta"):
        model = timm.create_model(name)
    assert needs_contiguous(model, CPU) == needs
    assert not needs_contiguous(model, torch.device("cuda"))


def test_a_transposed_convolution_is_narrow_on_its_other_side():
    assert needs_contiguous(nn.ConvTranspose2d(32, 3, 1, stride=2), CPU)
    assert not needs_contiguous(nn.ConvTranspose2d(3, 32, 1, stride=2), CPU)


@pytest.mark.parametrize("task", [None, OwnInputs()], ids=["built in", "own"])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_a_users_model_gets_plain_torchs_gradient(colours, task, layout):
    loader = fl.Loader(fl.Plan(**plan_keys(colours, batch_size=6)), workers=0)
    plain = narrow(3)
    plain.mean, plain.std = 0, 1
    model, batch = copy.deepcopy(plain).to(memory_format=layout), loader.batch(0)
    functional.cross_entropy(plain(batch.images.contiguous() / 255), batch.labels).backward()
    fl.Trainer(model, loader, task=task, device="cpu").train_epoch()
    torch.testing.assert_close(model[1].weight.grad, plain[1].weight.grad)


def test_a_plans_model_is_contiguous_in_training_and_when_it_is_loaded(
    colours, tmp_path, monkeypatch
):
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, num_classes: narrow(3))
    monkeypatch.setattr("feedline.models.timm_models.require_sizes", lambda *_: None)
    monkeypatch.setattr("feedline.report.page.Report.update", lambda self, final: None)
    train(plan_keys(colours, model="repvgg_a0", batch_size=6), tmp_path)
    assert fl.load_model(tmp_path, device="cpu").module[0].weight.is_contiguous()


def test_the_compiler_is_told_to_keep_the_layout(monkeypatch):
    given = []
    monkeypatch.setattr(
        torch, "compile", lambda model, options=None: given.append(options) or model
    )
    for model in (narrow(3), nn.Conv2d(3, 8, 3)):
        fl.Trainer(model, [], device="cpu", compile=True)
    assert given == [{"layout_optimization": False}, None]


def test_moments_follow_their_weights_into_another_layout(tmp_path):
    """A fused optimizer goes through both in the order of their memory."""
    torch.manual_seed(0)
    first = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Flatten())
    data = [(torch.randn(4, 3, 3, 3), torch.tensor([0, 1, 1, 0])) for _ in range(2)]

    def fit(layout, epochs, out):
        model = copy.deepcopy(first).to(memory_format=layout)
        optimizer = {"name": "adam", "fused": True, "lr": 0.1}
        fl.Trainer(model, data, optimizer=optimizer, out=out, device="cpu").fit(epochs)
        return model[0].weight

    fit(torch.channels_last, 1, tmp_path)
    resumed = fit(torch.contiguous_format, 2, tmp_path)
    torch.testing.assert_close(resumed, fit(torch.contiguous_format, 2, None))
