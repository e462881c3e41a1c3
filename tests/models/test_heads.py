import pytest
import timm
import torch

from feedline.models.file import Card, save_model
from feedline.models.heads import matching_rows
from feedline.models.yolox import build_yolox, published, variants
from tests.models.tiny import built


def test_names_match_whatever_their_case_and_never_ambiguously():
    old = ["crane, bird", "crane, machine", "Traffic light", "N/A", "N/A", "cat, tom", "tom"]
    new = ["crane", "machine", "traffic_light", "N/A", "tom", "light"]
    assert matching_rows(old, new) == [None, 1, 2, None, 6, None]


def test_timm_keeps_imagenets_rows_by_name_or_wordnet_id(monkeypatch):
    theirs, images = timm.create_model("test_resnet").eval(), torch.rand(2, 3, 32, 32)
    weights = "timm.models._builder.load_state_dict_from_hf"
    monkeypatch.setattr(weights, lambda *_, **__: theirs.state_dict())
    model = built("classify", ["daisy", "n01440764"], name="test_resnet", pretrained=True).eval()
    torch.testing.assert_close(model(images), theirs(images)[:, [985, 0]])


@pytest.mark.parametrize(
    ("names", "rows"),
    [(["c", "a"], [2, 0]), (["b", "c", "a"], [1, 2, 0]), (["a", "renamed", "z"], [0, 1, 2])],
)
def test_a_model_file_keeps_its_rows_by_name(tmp_path, names, rows):
    first, images = built("classify", 3, name="test_resnet").eval(), torch.rand(2, 3, 32, 32)
    card = Card("classify", "test_resnet", {}, ["a", "b", "c"], [32, 32], [], [0.5], [0.5], 1)
    save_model(tmp_path / "model.safetensors", first.state_dict(), card)
    model = built("classify", names, weights=tmp_path / "model.safetensors").eval()
    torch.testing.assert_close(model(images), first(images)[:, rows])


def test_yolox_keeps_cocos_rows_by_name(monkeypatch):
    weights = build_yolox("yolox-nano", 80).state_dict()
    monkeypatch.setattr(variants, "download", str)
    monkeypatch.setattr(published, "_read", lambda _: weights)
    model = built("detect", ["toothbrush", "stop sign"], name="yolox-nano", pretrained=True)
    assert model.heads[0].classes.weight.equal(weights["heads.0.classes.weight"][[79, 11]])
