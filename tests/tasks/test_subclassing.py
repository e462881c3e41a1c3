"""A subclass of a built-in task keeps all that it does not change."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import feedline as fl
from feedline.loader.loader import builder_of
from feedline.training.run import plan_model
from feedline.training.setup import make_task
from tests.cli.running import TINY, feedline, picture, write_boxes, write_classes, write_plan
from tests.sources.scene_files import make_scene, write_nerf
from tests.sources.still_files import write
from tests.tasks.sequence_plans import write_videos

UNET = {"name": "smp/unet", "args": {"encoder": "test_resnet", "decoder_channels": [8] * 5}}
MODELS = {
    "classify": TINY,
    "detect": "yolox-nano",
    "segment": UNET,
    "inpaint": "inpainter",
    "views": "plane-sweep",
}
OUTPUTS = {
    "classify": ["scores"],
    "detect": ["boxes", "scores", "labels"],
    "segment": ["masks", "scores"],
}
SUBCLASSES = """
import torch

import feedline as fl


class Measured(fl.tasks.{parent}):
    def metrics(self, model, batch):
        return {{"seven": (torch.tensor(7.0 * len(batch.ids)), len(batch.ids))}}


class Changed(Measured):
    def loss(self, model, batch):
        terms = super().loss(model, batch)
        count = next(iter(terms.values()))[1]
        return terms | {{"three": (3 * torch.as_tensor(count), count)}}
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    write_classes(root / "classify", [""], each=2)
    write_boxes(root / "detect")
    write(root / "segment/images", {f"{n}.png": picture(n) for n in range(4)})
    (root / "segment/masks").mkdir()
    for n in range(4):
        mask = np.random.default_rng(n).integers(0, 3, (40, 56), np.uint8)
        Image.fromarray(mask).save(root / f"segment/masks/{n}.png")
        write_nerf(root / "views", make_scene(12, seed=n), f"room{n}")
    write_videos(root / "inpaint", 5, 5, 5, 5)
    return root


def keys_of(data, name, task=None):
    return {
        "task": task or name,
        "train": [{"path": str(data / name), "holdout": 3}],
        "val": [],
        "batch_size": 2,
        "stages": [{"steps": 1, "size": 64}],
        "model": MODELS[name],
    }


@pytest.fixture
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("subclasses", None)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.usefixtures("in_scratch")
def test_a_subclass_has_its_own_loss_and_metrics_and_its_parents_tools(data, name):
    Path("subclasses.py").write_text(SUBCLASSES.format(parent=name.title()))
    figures = fl.train(fl.Plan(**keys_of(data, name, "subclasses:Changed")), out="run", workers=0)

    def measured_by(task):
        plan = fl.Plan(**keys_of(data, name, task))
        train, val = (fl.Loader(plan, split=split, workers=0) for split in ("train", "val"))
        return fl.Trainer(model.module, train, val=val).evaluate()

    model = fl.load_model("run", device="cpu", trust_code=True)
    plain, measured = measured_by(name), measured_by("subclasses:Measured")
    assert measured == plain | {"seven": 7}
    assert (figures["seven"], figures["loss_three"]) == (7, 3)
    assert figures["loss"] == pytest.approx(plain["loss"] + 3, rel=0.01)
    for figure in (each for each in plain if not each.startswith("loss")):
        assert figures[figure] == pytest.approx(plain[figure], abs=1e-3)

    page = Path("run/report.html").read_text("utf-8")
    for heading in ("Worst mistakes", "What the model sees"):
        assert "<figure>" in page.split(heading)[1].split("</section>")[0]
    inputs = data / ("segment/images" if name == "segment" else name)
    found = feedline("predict", "run", inputs, "--trust-code", "--out", "pictures")
    assert found.status == 0
    assert Path(found.lines[0]["pictures"][0]).is_file()
    exported = feedline("export", "run", "--trust-code")
    if name in OUTPUTS:
        session = onnxruntime.InferenceSession("run/model.onnx")
        assert [output.name for output in session.get_outputs()] == OUTPUTS[name]
    else:
        assert "has no way to be exported" in exported.err


def mean_square(outputs, targets):
    return (outputs - targets).square().mean()


def ignoring(logits, masks):
    return torch.nn.functional.cross_entropy(logits, masks, ignore_index=255)


@pytest.mark.parametrize("name", ["segment", "inpaint", "views"])
def test_a_function_replaces_the_loss_of_a_task_on_pixels(data, name):
    function = ignoring if name == "segment" else mean_square
    plan = fl.Plan(**keys_of(data, name), loss=f"{__name__}:{function.__name__}")
    builder = builder_of(loader := fl.Loader(plan, workers=0))
    task, model, batch = make_task(builder), plan_model(builder).model, loader.batch(0)
    outputs = []
    model.register_forward_hook(lambda _, __, output: outputs.append(output))
    total, count = task.loss(model, batch)["loss"]
    frames = batch.images[:, getattr(batch, "inputs", 0) :] / 255
    truth = batch.masks.long() if name == "segment" else frames
    torch.testing.assert_close(total / count, function(outputs[0], truth))


@pytest.mark.usefixtures("in_scratch")
def test_a_built_in_name_is_short_for_its_class(data):
    results = []
    for out, task in (("short", "detect"), ("long", "feedline.tasks.detect:Detect")):
        plan = fl.Plan(**keys_of(data, "detect", task))
        figures = fl.train(plan, out=out, workers=0)
        found = fl.load_model(out, device="cpu").predict(data / "detect/valid", threshold=0)
        results.append((figures, found, fl.Loader(plan, workers=0).state_dict()))
    assert results[0] == results[1]


def test_a_new_term_with_its_own_count_has_the_same_gradient_in_micro_batches(data):
    class Penalised(fl.tasks.Classify):
        def loss(self, model, batch):
            logits = model(self.inputs(model, batch.images))
            return super().loss(model, batch) | {"large": (logits.square().sum(), logits.numel())}

    def weights(micro_batch):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 64 * 64, 3))
        loader = fl.Loader(fl.Plan(**keys_of(data, "classify")), workers=0)
        keys = {"optimizer": "sgd", "micro_batch": micro_batch}
        fl.Trainer(model, loader, task=Penalised(), **keys).train_epoch()
        return model[1].weight

    torch.testing.assert_close(weights(1), weights(None))
    assert fl.tasks.Classify.shared_count


def test_loading_batches_imports_no_model_library_and_no_report(data, tmp_path):
    plans = [write_plan(tmp_path / f"{name}.yaml", **keys_of(data, name)) for name in MODELS]
    script = (
        "import json, sys, feedline as fl\n"
        "for plan in sys.argv[1:]:\n"
        "    for split in ('train', 'val'):\n"
        "        assert next(iter(fl.Loader(plan, split=split, workers=0))).ids\n"
        "print(json.dumps(list(sys.modules)))"
    )
    loaded = set(json.loads(subprocess.check_output([sys.executable, "-c", script, *plans])))
    assert {f"feedline.tasks.{name}" for name in MODELS} <= loaded
    assert not loaded & {"timm", "segmentation_models_pytorch", "feedline.report"}
