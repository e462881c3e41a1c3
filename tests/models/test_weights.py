import argparse
import os

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from timm.utils import CheckpointSaver

import feedline as fl
from feedline.models.build import build_model
from feedline.plan.training import ModelKeys
from tests.training.parts import assert_identical


def started(name, file):
    return build_model(ModelKeys(name=name, weights=file), "classify", 3).model


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "levit_128s"])
def test_a_backbone_without_a_head_gets_a_new_one(tmp_path, name):
    backbone = timm.create_model(name, num_classes=0).state_dict()
    safetensors.torch.save_file(backbone, tmp_path / "w.safetensors")
    model = started(name, tmp_path / "w.safetensors").eval()
    assert_identical({key: model.state_dict()[key] for key in backbone}, dict(backbone))
    assert model(torch.zeros(1, *model.pretrained_cfg["input_size"])).shape == (1, 3)


def test_a_backbone_that_lacks_more_than_its_head_is_refused(tmp_path):
    backbone = timm.create_model("test_vit", num_classes=0).state_dict()
    del backbone["norm.weight"]
    torch.save(backbone, tmp_path / "w.pth")
    with pytest.raises(fl.FeedlineError, match=r"it lacks norm\.weight\.$"):
        started("test_vit", tmp_path / "w.pth")


@pytest.mark.parametrize("averaged", [False, True])
def test_timms_training_checkpoint_gives_the_weights_that_timm_takes(tmp_path, averaged):
    model, average = (timm.create_model("test_resnet", num_classes=3) for _ in range(2))
    CheckpointSaver(
        model,
        torch.optim.AdamW(model.parameters()),
        args=argparse.Namespace(model="test_resnet", lr=0.1, scale=[0.08, 1.0]),
        model_ema=average if averaged else None,
        checkpoint_dir=str(tmp_path),
    ).save_checkpoint(0, metric=71.5)
    file = tmp_path / "last.pth.tar"
    theirs = timm.create_model("test_resnet", num_classes=3, checkpoint_path=str(file))
    assert_identical(started("test_resnet", file).state_dict(), theirs.state_dict())
    assert torch.equal(theirs.fc.weight, (average if averaged else model).fc.weight)


def test_a_compiled_distributed_model_may_lie_beside_a_numpy_figure(tmp_path):
    state = timm.create_model("test_resnet", num_classes=3).state_dict()
    wrapped = {f"_orig_mod.module.{name}": value for name, value in state.items()}
    torch.save({"state_dict": wrapped, "metric": np.float32(0.5)}, tmp_path / "w.pth")
    assert_identical(started("test_resnet", tmp_path / "w.pth").state_dict(), state)


def test_code_among_a_checkpoints_arguments_is_not_run(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    state = timm.create_model("test_resnet", num_classes=3).state_dict()
    torch.save({"state_dict": state, "args": argparse.Namespace(lr=Call())}, tmp_path / "w.pth")
    with pytest.raises(fl.FeedlineError, match="plain tensors"):
        started("test_resnet", tmp_path / "w.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "saved", [argparse.Namespace(), [1], {1: 2}, {"model": "a"}, {"state_dict": {"fc.bias": 1}}]
)
def test_a_file_without_weights_is_named(tmp_path, saved):
    torch.save(saved, tmp_path / "w.pth")
    with pytest.raises(fl.FeedlineError, match=r"w\.pth"):
        started("test_resnet", tmp_path / "w.pth")
