import json
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from torch import nn

import feedline as fl
from feedline.models.file import read_model, save_model
from feedline.tasks import Detect
from feedline.tools import export
from tests.cli.running import feedline
from tests.media.video_files import moving_frames
from tests.models.tiny import model_keys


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


class Brightest(nn.Module):
    """A detector in torchvision's manner, with a box for each channel that is bright enough."""

    mean, std = 0, 1

    def forward(self, images):
        found = []
        for image in images:
            scores = image.mean((1, 2))
            labels = (scores > 0.3).nonzero()[:, 0]
            boxes = scores[labels, None] * torch.tensor([1, 2, 7, 8])
            found.append({"boxes": boxes, "scores": scores[labels], "labels": labels})
        return found


def session_of(graph):
    return onnxruntime.InferenceSession(graph.SerializeToString())


@pytest.mark.filterwarnings("ignore")
def test_a_detector_of_the_users_own_takes_any_batch_with_any_number_of_boxes():
    session = session_of(Detect().to_onnx(Brightest(), (8, 8), 0.5))
    colours = np.uint8([[153, 102, 204], [0, 0, 0], [0, 255, 0]])
    images = np.broadcast_to(colours[..., None, None], (3, 3, 8, 8))
    boxes, scores, labels = session.run(["boxes", "scores", "labels"], {"images": images})
    np.testing.assert_allclose(scores[:, :3], [[0.8, 0.6, 0], [0, 0, 0], [1, 0, 0]], atol=1e-5)
    assert labels[scores > 0].tolist() == [2, 0, 1]
    np.testing.assert_allclose(boxes[scores > 0], np.outer([0.8, 0.6, 1], [1, 2, 7, 8]), atol=1e-4)


def test_detr_takes_the_valid_area_and_agrees_with_predict(detector, tmp_path):
    stages = {"steps": 1, "size": 96, "batch_size": 2, "transforms": "letterbox"}
    model = model_keys("detr", decoder_layers=1, init_std=0.5)
    plan = fl.Plan(task="detect", train=detector / "data", stages=stages, model=model, val=[])
    fl.train(plan, tmp_path / "run", workers=0, device="cpu")
    session, metadata = exported(tmp_path / "run", tmp_path / "m.onnx", "--threshold", 0.01)
    pixels, canvas = moving_frames(1, 40, 96)[0], np.full((1, 3, 96, 96), 114, np.uint8)
    canvas[0, :, :40] = pixels.transpose(2, 0, 1)
    (wanted,) = fl.load_model(tmp_path / "run").predict(pixels, threshold=0.01)
    outputs = session.run(None, {"images": canvas, "valid": np.float32([[0, 0, 96, 40]])})
    boxes, scores, labels = (each[0, : len(wanted["scores"])] for each in outputs)
    np.testing.assert_allclose(scores, wanted["scores"], atol=2e-4)
    np.testing.assert_allclose(boxes.clip(0, [96, 40] * 2), wanted["boxes"], atol=0.1)
    assert [metadata["classes"][label] for label in labels] == wanted["labels"] != []


class Odd(nn.Linear):
    def __init__(self, num_classes, how):
        super().__init__(3, num_classes)
        self.how = how

    def forward(self, images):
        colours = images.mean((2, 3))
        if self.how == "branch":
            colours = -colours if colours.min() < -1 else colours
        elif self.how == "eigenvalues":
            colours = torch.linalg.eigvals(colours.diag_embed()).real
        logits = super().forward(colours)
        return {"logits": logits, "colours": colours} if self.how == "two" else logits


class Bare(fl.Task):
    """It has no `to_onnx`."""


def odd(classifier, folder, how, **card):
    card = read_model(classifier / "run/model.safetensors")[1]._replace(
        model="tests.tools.test_export:Odd", args={"how": how}, **card
    )
    torch.manual_seed(0)
    save_model(folder / "m.safetensors", Odd(3, how).state_dict(), card)
    return folder / "m.safetensors"


@pytest.mark.parametrize(
    ("how", "words"),
    [("branch", "disagrees with PyTorch: `scores`"), ("eigenvalues", "linalg_eig")],
)
def test_a_file_that_would_be_wrong_is_not_written(classifier, tmp_path, how, words):
    file = odd(classifier, tmp_path, how)
    done = feedline("export", file, "--trust-code")
    assert (done.status, done.out, len(done.err.splitlines())) == (2, "", 1)
    assert words in done.err
    assert list(tmp_path.iterdir()) == [file]


def test_any_other_task_gives_the_outputs_of_its_model(classifier, tmp_path):
    file = odd(classifier, tmp_path, "two", task="tests.tools.test_export:Bare")
    session, metadata = exported(file, tmp_path / "m.onnx", "--trust-code")
    _, colours = session.run(["logits", "colours"], {"images": np.zeros((1, 3, 32, 48), np.uint8)})
    np.testing.assert_allclose(colours, [[-0.485 / 0.229, -0.456 / 0.224, -0.406 / 0.225]], 1e-3)
    assert metadata["checked_against"].startswith("torch ")


def test_without_onnxruntime_it_is_said_to_be_unchecked(classifier, tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    done = feedline("export", odd(classifier, tmp_path, "plain"), "--trust-code")
    assert done.status == 0
    assert "not checked against PyTorch; that needs pip install onnxruntime" in caplog.text


def test_mistakes_say_what_to_do(classifier, monkeypatch):
    run = classifier / "run"
    assert ".onnx" in feedline("export", run, "--out", run / "model.safetensors").err
    monkeypatch.setattr(export, "LARGEST", 1000)
    assert "over the 2 GB" in feedline("export", run).err
    monkeypatch.setattr(export, "find_spec", lambda name: None)
    done = feedline("export", run)
    assert done.status == 2
    assert "feedline[onnx]: pip install onnx onnxscript" in done.err
