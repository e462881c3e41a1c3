"""What timm builds differently when it is pretrained is built that way again."""

import pytest
import timm
import torch
from torch import nn

import feedline as fl
from feedline.models.build import build_model, origin_of
from feedline.models.file import Card, read_model, save_model
from feedline.plan.training import ModelKeys
from tests.training.parts import assert_identical, plan_keys, train, weights, write_colours

NAME = "fbnetc_100"


@pytest.fixture(autouse=True)
def downloads(monkeypatch):
    asked = []
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: asked.append(1))
    return asked


def built(download=True, **keys):
    return build_model(ModelKeys(**keys), "classify", 2, download=download)


def eps(model):
    (value,) = {layer.eps for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)}
    return value


def saved(file, model, args):
    card = Card("classify", NAME, args, ["a", "b"], [32, 32], [], [0.5] * 3, [0.5] * 3, 1)
    save_model(file, model.state_dict(), card)
    return file


def test_without_a_download_it_is_built_as_timm_builds_it_with_one(downloads):
    again = built(name=NAME, pretrained=True, download=False).model
    assert not downloads
    assert eps(again) == eps(timm.create_model(NAME, pretrained=True)) == 1e-3
    assert origin_of(again) == (NAME, {})  # as stored checkpoints have it


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"pretrained": True}, 1e-3),
        ({}, 1e-5),
        ({"pretrained": True, "args": {"bn_eps": 0.1}}, 0.1),
    ],
)
def test_its_model_file_builds_it_as_it_was_trained(tmp_path, keys, expected):
    model, _, args = built(name=NAME, **keys)
    file = saved(tmp_path / "model.safetensors", model, args)
    loaded = fl.load_model(file, device="cpu").module
    assert {*map(eps, (model, loaded, built(weights=file, pretrained=True).model))} == {expected}


@pytest.mark.parametrize(("pretrained", "expected"), [("true", 1e-3), ("false", 1e-5)])
def test_a_model_file_that_does_not_say_follows_its_runs_plan(
    tmp_path, downloads, pretrained, expected
):
    file = saved(tmp_path / "model.safetensors", built(name=NAME).model, {})
    (tmp_path / "plan.yaml").write_text(f"model: {{name: {NAME}, pretrained: {pretrained}}}")
    loaded = fl.load_model(file, device="cpu").module
    assert eps(loaded) == eps(built(name=NAME, weights=file).model) == expected
    assert not downloads


def test_published_weights_may_come_from_a_file(tmp_path, downloads):
    torch.save(timm.create_model(NAME).state_dict(), tmp_path / "w.pth")
    assert eps(built(name=NAME, pretrained=True, weights=tmp_path / "w.pth").model) == 1e-3
    assert not downloads


def test_a_resumed_run_goes_on_as_it_began_and_its_file_says_how(tmp_path, downloads, monkeypatch):
    monkeypatch.setattr("feedline.report.page.Report.update", lambda self, final: None)
    keys = plan_keys(write_colours(tmp_path / "data", 2, 1), batch_size=6, schedule="constant")
    keys["model"] = {"name": NAME, "pretrained": True}
    for out, epochs in (("whole", 2), ("resumed", 1), ("resumed", 2)):
        train(keys | {"stages": [{"epochs": epochs, "size": 32}]}, tmp_path / out)
    assert len(downloads) == 2
    assert_identical(weights(tmp_path / "resumed"), weights(tmp_path / "whole"))
    assert read_model(tmp_path / "resumed/model.safetensors")[1].args == {"bn_eps": 1e-3}
