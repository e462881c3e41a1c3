import json
import math
import shutil

import pytest
import torch
import transformers
from PIL import Image

import feedline as fl
from feedline.errors import FeedlineError
from feedline.models import transformers_models
from feedline.models.provider import defaults_of
from tests.models.tiny import built, model_keys, publish
from tests.training.parts import assert_identical, plan_keys, train, weights, write_colours

CLASSIFIER = "AutoModelForImageClassification"
OLD = ["blue", "sky, heaven", "Red"]


@pytest.fixture
def vit(tmp_path):
    processor = transformers.ViTImageProcessor(image_mean=[0.1, 0.2, 0.3], image_std=[0.5, 1, 2])
    return publish(tmp_path / "vit", "vit", CLASSIFIER, OLD, processor)


def test_classes_of_the_same_name_keep_their_logits(vit, tmp_path):
    names = ["red", "heaven", "other", "blue"]
    model = built("classify", names, tmp_path, name="transformers/./vit", pretrained=True).eval()
    images = torch.rand(2, 3, 16, 16)
    old = vit(images).logits
    torch.testing.assert_close(model(images)[:, [0, 1, 3]], old[:, [2, 1, 0]])
    assert model.backbone_patterns == ["net.vit"]
    assert defaults_of(model)["optimizer"]["lr_scale"].keys() == {"net.classifier"}


def test_a_new_class_of_detr_starts_from_the_old_ones_and_no_object_is_kept(tmp_path):
    processor = transformers.DetrImageProcessor()
    net = publish(tmp_path, "detr", "AutoModelForObjectDetection", OLD, processor)
    model = built("detect", ["cone"], name=f"transformers/{tmp_path}", pretrained=True)
    untrained, features = built("detect", 1, name=f"transformers/{tmp_path}"), torch.rand(32)
    old, random, new = (
        each.class_labels_classifier(features) for each in (net, untrained.net, model.net)
    )
    torch.testing.assert_close(new, torch.stack([old[:3].mean() + random[0] + math.log(3), old[3]]))
    assert defaults_of(model)["freeze"] == ["backbone"]
    assert not defaults_of(untrained)["freeze"]


@pytest.mark.parametrize("kind", ["ViT", "MobileViT", "EfficientNet", "RTDetr"])
def test_it_sees_the_pixels_that_its_own_processor_would_give(tmp_path, kind):
    processor = getattr(transformers, f"{kind}ImageProcessor")()
    publish(tmp_path, "vit", CLASSIFIER, OLD, processor)
    model, seen = built("classify", OLD, name=f"transformers/{tmp_path}", pretrained=True), {}
    model.net.register_forward_pre_hook(lambda _, __, given: seen.update(given), with_kwargs=True)
    colour = torch.tensor([200, 30, 90], dtype=torch.uint8)
    model(fl.Task.inputs(model, colour.view(1, 3, 1, 1).repeat(1, 1, 16, 16)))
    theirs = processor(Image.new("RGB", (40, 40), (200, 30, 90)), return_tensors="pt")
    ours = seen["pixel_values"][..., 0, 0]
    torch.testing.assert_close(ours, theirs["pixel_values"][..., 99, 99], atol=1e-3, rtol=1e-3)


def test_a_run_resumes_exactly_and_its_model_file_needs_nothing_else(vit, tmp_path):
    data, model = write_colours(tmp_path / "data"), f"transformers/{tmp_path / 'vit'}"
    keys = plan_keys(data, model={"name": model, "pretrained": True})
    del keys["optimizer"], keys["schedule"]
    figures = train(keys, tmp_path / "run")

    def stop(event):
        if event["kind"] == "val" and event["epoch"] == 1:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        train(keys, tmp_path / "resumed", stop)
    train(keys, tmp_path / "resumed")
    assert_identical(weights(tmp_path / "resumed"), weights(tmp_path / "run"))
    shutil.rmtree(tmp_path / "vit")
    again = built("classify", 3, weights=tmp_path / "run/model.safetensors")
    for module in (again, fl.load_model(tmp_path / "run", device="cpu").module):
        assert (module.mean, module.std) == ([0.1, 0.2, 0.3], [0.5, 1, 2])
        with fl.Loader(fl.Plan(**keys), split="val", workers=0) as val:
            assert fl.Trainer(module, val=val).evaluate()["loss"] == pytest.approx(figures["loss"])


def test_a_segmenter_gives_logits_for_the_datas_classes():
    model = built("segment", ["a", "b", "c"], **model_keys("segformer"))
    assert model(torch.rand(2, 3, 32, 64)).shape == (2, 3, 8, 16)
    assert model.backbone_patterns == ["net.segformer"]


def test_code_in_the_models_folder_is_not_run(vit, tmp_path):
    (tmp_path / "vit/own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "vit/config.json").write_text(json.dumps(config))
    with pytest.raises(FeedlineError, match="code of its own"):
        built("classify", 2, tmp_path, name="transformers/./vit", pretrained=True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("task", "keys", "message"),
    [
        ("detect", {}, "is a vit.*Choose a model for this task"),
        ("classify", {"name": "transformers/./vat"}, "no folder.*vat"),
        ("classify", {"args": {"hiden_size": 4}}, 'did you mean "hidden_size"'),
        ("classify", {"args": {"hidden_size": 4}}, "do not fit"),
        ("classify", {"args": {"config": {}}}, "`model_type`"),
    ],
)
def test_mistakes_are_named(vit, tmp_path, task, keys, message):
    with pytest.raises(FeedlineError, match=message):
        built(task, 2, tmp_path, **{"name": "transformers/./vit", "pretrained": True} | keys)


def test_an_unknown_normalisation_is_not_guessed(vit, tmp_path):
    (tmp_path / "vit/preprocessor_config.json").unlink()
    keys = {"name": "transformers/./vit", "pretrained": True}
    with pytest.raises(FeedlineError, match="`mean` and `std`"):
        built("classify", 2, tmp_path, **keys)
    assert built("classify", 2, tmp_path, **keys, args={"mean": 0.5, "std": 2}).std == 2


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(transformers_models, "find_spec", lambda _: None)
    with pytest.raises(FeedlineError, match=r"feedline\[transformers\]"):
        built("classify", 2, **model_keys("vit"))


def test_a_failed_download_says_how_to_get_the_weights(monkeypatch):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", offline)
    with pytest.raises(FeedlineError, match=r"hf download a/b --local-dir.*transformers/\./DIR"):
        built("classify", 2, name="transformers/a/b", pretrained=True)


def test_the_published_detr_finds_cocos_objects(real_data):
    model = {"name": "transformers/facebook/detr-resnet-50", "pretrained": True}
    stage = {"steps": 1, "size": 480}
    plan = fl.Plan(task="detect", batch_size=1, train=real_data / "coco", stages=stage, model=model)
    with fl.Loader(plan, split="val", workers=0) as val:
        try:
            detr = built("detect", val.classes, **model)
        except FeedlineError as error:
            if "hf download" not in str(error):
                raise
            pytest.skip("DETR's weights could not be downloaded")
        assert fl.Trainer(detr, val=val).evaluate()["ap"] == pytest.approx(0.335, abs=0.02)
