import json
import sys

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import feedline as fl
from feedline.tools import export
from tests.cli.running import feedline


def exported(run, out, *arguments):
    done = feedline("export", run, "--format", "onnx", "--out", out, *arguments)
    assert (done.status, done.err) == (0, "")
    session = onnxruntime.InferenceSession(out.read_bytes())  # so one file holds it all
    metadata = session.get_modelmeta().custom_metadata_map
    return session, {key: json.loads(value) for key, value in metadata.items()}


def validation_images(root):
    return fl.Loader(root / "run/plan.yaml", split="val", workers=0).batch(0).images.numpy()


def test_a_classifier_agrees_with_predict_at_any_batch_size(classifier, tmp_path):
    session, metadata = exported(classifier / "run", tmp_path / "m.onnx")
    assert metadata["size"] == [32, 48]
    assert metadata["preprocessing"] == [{"center_crop": {"fraction": 0.8}}]
    found = fl.load_model(classifier / "run", device="cpu").predict(classifier / "data/val")
    wanted = [[each["top"][name] for name in metadata["classes"]] for each in found]
    images = validation_images(classifier)
    for count in (1, 12):
        (scores,) = session.run(None, {"images": images[:count]})
        np.testing.assert_allclose(scores, wanted[:count], atol=2e-4)


def test_a_detector_agrees_with_predict_after_its_own_suppression(detector, tmp_path):
    session, metadata = exported(detector / "run", tmp_path / "m.onnx", "--threshold", 0.1)
    files = sorted((detector / "data/valid/images").iterdir())[:3]
    found = fl.load_model(detector / "run", device="cpu").predict(files, threshold=0.1)
    outputs = session.run(None, {"images": validation_images(detector)[:3]})
    for each, boxes, scores, labels in zip(found, *outputs, strict=True):
        boxes = np.clip(boxes * 2, 0, [128, 96] * 2)  # letterboxed to half the size
        kept = (scores > 0) & (boxes[:, 2:] > boxes[:, :2]).all(1)
        assert 0 < kept.sum() < len(kept)
        np.testing.assert_allclose(scores[kept], each["scores"], atol=2e-4)
        np.testing.assert_allclose(boxes[kept], each["boxes"], atol=0.1)
        assert [metadata["classes"][label] for label in labels[kept]] == each["labels"]


def test_a_model_of_the_users_own_keeps_its_batch_dynamic(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "flat_model.py").write_text(
        "from torch import nn\n"
        "class Flat(nn.Linear):\n"
        "    mean, std = 0.5, 0.1\n"
        "    def __init__(self, num_classes): super().__init__(3 * 40 * 56, num_classes)\n"
        "    def forward(self, x): return super().forward(x.reshape(x.shape[0], -1))\n"
    )
    keys = {"stages": {"steps": 1, "size": [40, 56]}, "model": "flat_model:Flat", "code": tmp_path}
    fl.train(
        fl.Plan(task="classify", train=classifier / "data", **keys), tmp_path / "run", workers=0
    )
    session, metadata = exported(tmp_path / "run", tmp_path / "m.onnx", "--trust-code")
    pixels = np.asarray(Image.open(classifier / "data/val/no/0.png"))
    (wanted,) = fl.load_model(tmp_path / "run", trust_code=True).predict(pixels)
    (scores,) = session.run(None, {"images": np.stack([pixels.transpose(2, 0, 1)] * 3)})
    top = dict(zip(metadata["classes"], scores[2], strict=True))
    assert top == pytest.approx(wanted["top"], abs=2e-4)


def test_mistakes_say_what_to_do(classifier, monkeypatch):
    run = classifier / "run"
    assert ".onnx" in feedline("export", run, "--out", run / "model.safetensors").err
    monkeypatch.setattr(export, "LARGEST", 1000)
    assert "over the 2 GB" in feedline("export", run).err
    monkeypatch.setattr(export, "find_spec", lambda name: None)
    done = feedline("export", run)
    assert done.status == 2
    assert "feedline[onnx]: pip install onnx onnxscript" in done.err
