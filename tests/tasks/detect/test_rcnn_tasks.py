"""What `instances` and `pose` share: training, resuming, ranks, model files and the export."""

import json
import warnings

import numpy as np
import onnxruntime
import pytest
import torch

import feedline as fl
from feedline.tools.evaluate import evaluate_model
from feedline.tools.init import write_plan
from tests.cli.running import feedline
from tests.media.video_files import moving_frames, write_video
from tests.models.tiny import built
from tests.tasks.rcnn_plans import KINDS, POINTS, TINY, rcnn_keys, write_objects
from tests.training.parts import assert_identical, lines, train, weights
from tests.training.processes import run_ranks

PARTS = {"instances": "masks", "pose": "keypoints"}
MONITORS = {"instances": "mask_ap", "pose": "keypoint_ap"}


@pytest.fixture(scope="module", params=KINDS)
def trained(request, tmp_path_factory):
    """The task, and a folder with its `data` and a `run`."""
    root = tmp_path_factory.mktemp(request.param)
    train(rcnn_keys(write_objects(root / "data", request.param), request.param), root / "run")
    return request.param, root


def test_a_run_has_the_tasks_figures_and_a_report_of_its_mistakes(trained):
    task, root = trained
    last, part = lines(root / "run", "val")[-1], PARTS[task].removesuffix("s")
    assert {MONITORS[task], f"{MONITORS[task]}/red", "ap50", f"loss_{part}"} <= last.keys()
    page = (root / "run/report.html").read_text()
    assert f"{part.capitalize()} AP50" in page
    assert "Worst mistakes" in page


class Interrupted(Exception):
    pass


def test_a_resumed_run_ends_as_an_unbroken_one(trained, tmp_path, monkeypatch):
    task, root = trained
    kind, stops = getattr(fl.tasks, task.capitalize()), [1, 3]
    detector = kind._detector

    def stopping(self, model, batch):
        if model.training and stops and batch.step == stops[0]:
            raise Interrupted(stops.pop(0))
        return detector(self, model, batch)

    monkeypatch.setattr(kind, "_detector", stopping)
    keys = rcnn_keys(root / "data", task, checkpoint_every=1)
    for _ in range(2):
        with pytest.raises(Interrupted):
            train(keys, tmp_path)
    train(keys, tmp_path)
    assert_identical(weights(tmp_path), weights(root / "run"))


def test_a_frozen_backbone_stays_while_the_pyramid_and_the_heads_learn(trained, tmp_path):
    task, root = trained
    keys = rcnn_keys(root / "data", task, model={"weights": root / "run/model.safetensors"}, val=[])
    train(keys | {"stages": keys["stages"][:1]}, tmp_path)
    before, after = weights(root / "run"), weights(tmp_path)
    kept = {name for name in before if before[name].equal(after[name])}
    assert {name for name in before if name.startswith("net.backbone.body.")} <= kept
    assert not any(name.startswith("net.roi_heads.") for name in kept)


def test_three_ranks_of_which_some_see_no_object_give_the_figures_of_one(trained, tmp_path):
    task, root = trained
    keys = rcnn_keys(root / "data", task, sync_bn=True)
    run_ranks(3, train, keys, tmp_path / "run", logs=tmp_path)
    alone = evaluate_model(tmp_path / "run", workers=0, device="cpu")
    last = lines(tmp_path / "run", "val")[-1]
    assert alone == pytest.approx({name: last[name] for name in alone}, abs=1e-4)


def test_predict_gives_json_pictures_and_a_video(trained, tmp_path):
    task, root = trained
    write_video(tmp_path / "clip.mp4", moving_frames(3))
    inputs = root / "data/val/images/0.png", tmp_path / "clip.mp4"
    done = feedline(
        "predict", root / "run", *inputs, "--threshold", 0.01, "--out", tmp_path / "out"
    )
    assert (done.status, len(done.lines)) == (0, 4)
    first = done.lines[0]
    assert len(first[PARTS[task]]) == len(first["boxes"]) > 0
    if task == "pose":
        assert first["keypoint_names"] == POINTS
    else:
        assert first["masks"][0]["size"] == [96, 128]
    assert {file.suffix for file in (tmp_path / "out").iterdir()} >= {".jpg", ".mp4"}
    (nothing,) = fl.load_model(root / "run", device="cpu").predict(inputs[0], threshold=1)
    assert nothing["boxes"] == nothing[PARTS[task]] == []


def test_onnx_gives_what_pytorch_does(trained, tmp_path):
    task, root = trained
    out = tmp_path / "model.onnx"
    done = feedline("export", root / "run", "--format", "onnx", "--out", out, "--threshold", 0.01)
    assert (done.status, done.err) == (0, "")
    session = onnxruntime.InferenceSession(out.read_bytes())
    images = fl.Loader(root / "run/plan.yaml", split="val", workers=0).batch(0).images
    names = [each.name for each in session.get_outputs()]
    found = dict(zip(names, session.run(None, {"images": images.numpy()}), strict=True))
    with torch.no_grad():
        wanted = fl.load_model(root / "run", device="cpu").module(list(images / 255))
    assert found.keys() == wanted[0].keys()
    for at, each in enumerate(wanted):
        count = len(each["scores"])
        assert count
        assert not found["scores"][at, count:].any()
        for name, value in each.items():
            np.testing.assert_allclose(found[name][at, :count], value, atol=2e-3, err_msg=name)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata.get("keypoint_names", "null")) == (
        POINTS if task == "pose" else None
    )


def test_init_writes_a_light_model_for_a_cpu_that_check_accepts(trained, tmp_path):
    task, root = trained
    write_plan([root / "data"], tmp_path / "plan.yaml", task, "cpu", pretrained=False)
    plan = fl.Plan.load(tmp_path / "plan.yaml")
    assert (plan.model.name, plan.model.args["backbone"]) == (
        f"torchvision/{KINDS[task]}",
        "resnet18",
    )
    assert feedline("check", tmp_path / "plan.yaml").status == 0


def test_the_export_compares_masks_even_if_the_model_sees_nothing_in_its_test_pictures():
    args = TINY | {"box_score_thresh": 0.999}
    model = built("instances", 2, name="torchvision/maskrcnn", args=args).eval()
    model.net.roi_heads.mask_predictor.register_forward_hook(
        lambda _, __, logits: logits + 3 * torch.jit.is_tracing()
    )
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(fl.FeedlineError, match="disagrees"),
    ):
        fl.tasks.Instances().to_onnx(model, (64, 64), None)
