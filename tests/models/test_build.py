import pytest
import safetensors.torch
import timm
import torch

import feedline as fl
from feedline.models.build import build_model
from feedline.models.file import Card, read_model, save_model
from feedline.plan.training import ModelKeys
from tests.training import parts
from tests.training.parts import HERE, assert_identical


def built(classes=3, sizes=(), **keys):
    return build_model(ModelKeys(**keys), "classify", classes, sizes)


def saved(file, model, name=None, args=None):
    card = Card("classify", name, args or {}, [], None, [], [], [], 0)
    save_model(file, model.state_dict(), card)
    return file


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "mobilenetv3_small_050"])
def test_a_timm_model_gets_its_own_normalisation(name):
    model, images = built(name=name).model, torch.randint(256, (2, 3, 4, 4), dtype=torch.uint8)
    config = timm.data.resolve_model_data_config(model)
    mean, std = (torch.tensor(config[key]).view(3, 1, 1) for key in ("mean", "std"))
    torch.testing.assert_close(fl.Task.inputs(model, images), (images / 255 - mean) / std)


def test_a_users_model_may_give_its_normalisation():
    model, images = parts.build(2), torch.randint(256, (2, 3, 4, 4), dtype=torch.uint8)
    model.mean, model.std = 0, [1, 1, 1]
    torch.testing.assert_close(fl.Task.inputs(model, images), images / 255)


@pytest.mark.parametrize("sizes", [[(32, 48)], [(32, 32), (64, 48)]])
def test_a_vit_takes_the_plans_sizes_and_its_file_serves_another(tmp_path, sizes):
    model, name, args = built(name="test_vit", sizes=sizes)
    assert {model(torch.zeros(1, 3, *size)).shape for size in sizes} == {(1, 3)}
    later = built(weights=saved(tmp_path / "vit.safetensors", model, name, args), sizes=[(80, 80)])
    assert later.model(torch.zeros(1, 3, 80, 80)).shape == (1, 3)
    assert_identical(later.model.state_dict(), model.state_dict())


def test_a_model_file_says_what_it_is_and_other_classes_get_a_new_head(tmp_path):
    model = built(name="test_resnet").model
    file = saved(tmp_path / "a.safetensors", model, "test_resnet")
    assert_identical(built(weights=file).model.state_dict(), model.state_dict())
    other = built(5, weights=file).model
    assert other.fc.out_features == 5
    assert torch.equal(other.conv1[0].weight, model.conv1[0].weight)


@pytest.mark.parametrize("form", ["plain", "nested", "wrapped", "old", "safetensors"])
def test_weights_come_as_people_save_them(tmp_path, form):
    state = parts.build(3, norm=True).state_dict()
    file = tmp_path / ("w.safetensors" if form == "safetensors" else "w.pth")
    contents = {
        "nested": {"state_dict": state, "epoch": 3},
        "wrapped": {"model": {f"module.{name}": value for name, value in state.items()}},
        "old": {name: value for name, value in state.items() if "num_batches" not in name},
    }
    save = safetensors.torch.save_file if form == "safetensors" else torch.save
    save(contents.get(form, state), file)
    assert_identical(built(name=f"{HERE}:build", norm=True, weights=file).model.state_dict(), state)


def test_weights_of_another_model_are_refused(tmp_path):
    name, deeper = f"{HERE}:build", parts.build(3).append(torch.nn.Linear(3, 3))
    for model, message in (
        (parts.build(3, width=5), "differ in shape"),
        (parts.build(3, norm=True), "it lacks 0.bias"),
        (deeper, "it also has 7."),
    ):
        with pytest.raises(fl.FeedlineError, match=message):
            built(name=name, weights=saved(tmp_path / "a.safetensors", model))


def test_a_model_file_runs_no_code(tmp_path):
    file = saved(tmp_path / "a.safetensors", parts.build(3), f"{HERE}:build")
    with pytest.raises(fl.FeedlineError, match="may not run code"):
        built(weights=file)
    torch.save(parts.build(3), tmp_path / "whole.pt")
    with pytest.raises(fl.FeedlineError, match="state dict of plain tensors"):
        built(name=f"{HERE}:build", weights=tmp_path / "whole.pt")


def test_a_model_file_opens_no_other_file(tmp_path):
    model, args = built(name="test_resnet").model, {"checkpoint_path": str(tmp_path / "gone.pth")}
    file = saved(tmp_path / "a.safetensors", model, "test_resnet", args)
    assert_identical(built(weights=file).model.state_dict(), model.state_dict())


@pytest.mark.parametrize("name", ["w.pt", "w.safetensors"])
@pytest.mark.parametrize("content", [None, b"", b"hello, this is no model"])
def test_a_missing_or_damaged_file_is_named(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(fl.FeedlineError, match=name):
        built(name=f"{HERE}:build", weights=tmp_path / name)


def test_a_model_file_of_a_later_format_is_refused(tmp_path):
    safetensors.torch.save_file({}, tmp_path / "a.safetensors", {"feedline": '{"format": 2}'})
    with pytest.raises(fl.FeedlineError, match="needs a newer feedline"):
        read_model(tmp_path / "a.safetensors")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"name": "yolox-s"}, "not a model for the task classify"),
        ({"name": "test_resnet", "args": {"depth": 1}}, "does not take the args depth"),
        ({"name": "mixer_s32_224", "sizes": [(224, 224), (448, 448)]}, "takes only one size"),
        ({"name": "collections:UserDict"}, "must return an nn.Module"),
    ],
)
def test_mistakes_are_explained(keys, message):
    with pytest.raises(fl.FeedlineError, match=message):
        built(**keys)


def test_a_size_that_a_timm_model_cannot_take_is_refused_before_training():
    with pytest.raises(fl.FeedlineError, match=r"size \[8, 8\].*published for \[224, 224\]"):
        built(name="convnext_atto", sizes=[(64, 64), (8, 8)])


def test_trying_the_sizes_leaves_a_model_as_it_was():
    models = []
    for sizes in ([], [(32, 32)]):
        torch.manual_seed(0)
        models.append(built(name="test_resnet", sizes=sizes).model)
    assert all(layer.training for layer in models[1].modules())
    assert_identical(models[1].state_dict(), models[0].state_dict())
