import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import feedline as fl
from feedline.loader.loader import builder_of
from feedline.models.yolox import build_yolox
from feedline.targets.truth import Truth
from feedline.tasks.detect.coco_metric import Detections
from feedline.tasks.detect.mistakes import worst_images
from feedline.tasks.detect.task import Detect
from feedline.training.run import plan_model
from feedline.training.setup import make_task, settle_keys
from tests.tasks.box_files import COLOURS, colour_masks, extent, plan_of, scene, write_scenes

EXAMPLES = Path(__file__).parents[3] / "examples"


class ColourFinder(nn.Module):
    """Finds the rectangles from the pixels, in torchvision's convention."""

    mean, std = 0, 1 / 255

    def __init__(self, classes, blind=()):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(()))
        self.labels = {COLOURS.index(c): n for n, c in enumerate(classes) if c not in blind}

    def forward(self, images, targets=None):
        if self.training:
            return {"loss_count": self.weight * np.mean([len(each["boxes"]) for each in targets])}
        return [
            {
                "boxes": torch.tensor(np.array([extent(masks[c]) for c in self.labels])),
                "scores": torch.full([len(self.labels)], 0.5),
                "labels": torch.tensor(list(self.labels.values())),
            }
            for masks in (colour_masks(image * (image > 127)) for image in images)
        ]


def validation(source, size=480, **keys):
    return fl.Loader(plan_of([source], size=size, val=[source], **keys), split="val", workers=0)


@pytest.fixture(scope="module")
def voc(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("voc"))


@pytest.mark.parametrize("format", ["coco", "yolo", "voc", "own"])
def test_a_perfect_detector_scores_1(tmp_path, format):
    own = {"dataset": "tests.tasks.box_files:Scenes"}
    source = own if format == "own" else write_scenes(tmp_path, format, ignored="red")
    with validation(source) as val:
        figures = fl.Trainer(ColourFinder(val.classes), val=val).evaluate()
    for name in ("ap", "ap50", "ap75", "ap_medium", "ap/red", "ap/green", "ap/blue"):
        assert figures[name] == pytest.approx(1), name
    assert "ap_large" not in figures  # as the boxes would be at the size they are shown
    assert figures["loss"] == pytest.approx(17 / 6 if format in ("coco", "voc") else 3)


def test_the_summary_names_what_was_missed_however_the_batches_come(voc):
    with validation(voc, batch_size=2) as val:
        task, model = make_task(builder_of(val)), ColourFinder(val.classes, blind=["red"]).eval()
        with torch.no_grad():
            seen = [task.observe(model, batch) for batch in val]
    figures, details = summary = task.summarise(seen)
    assert task.summarise(seen[::-1]) == summary
    assert figures["ap"] == pytest.approx(2 / 3)
    assert details["classes"]["red"] == {"ap": 0, "ap50": 0, "boxes": 6}
    assert [(each["missed"], each["false"]) for each in details["mistakes"]] == [(1, 0)] * 6
    assert json.loads(json.dumps(details)) == details


def test_mistakes_count_doubles_and_wrong_classes_but_not_what_lies_in_a_crowd():
    cat, crowd, within = [0, 0, 10, 10], [20, 0, 90, 90], [30, 0, 35, 5]
    truth = Truth(np.float32([cat, crowd]), np.array([0, 0]), np.array([False, True]), np.ones(2))

    def found(boxes, labels):
        return Detections(np.float32(boxes).reshape(-1, 4), np.ones(len(labels)), np.array(labels))

    images = {
        "right": found([cat, within, within], [0, 0, 0]),
        "nothing": found([], []),
        "wrong class": found([cat], [1]),
        "four times": found([cat] * 4, [0] * 4),
    }
    worst = worst_images(list(images), [truth] * 4, list(images.values()), ["cat", "dog"])
    counts = [(each["id"], each["missed"], each["false"]) for each in worst]
    assert counts == [("four times", 0, 3), ("wrong class", 1, 1), ("nothing", 1, 0)]


def test_predictions_are_in_the_original_pixels_with_the_classes_names(voc):
    with validation(voc) as val:
        task, model, batch = (
            make_task(builder_of(val)),
            ColourFinder(val.classes).eval(),
            val.batch(0),
        )
    for number, found in enumerate(task.predict(model, batch)):
        expected = [scene(number)[1][name] for name in found["labels"]]
        assert found["scores"] == [0.5] * 3
        np.testing.assert_allclose(found["boxes"], expected, atol=0.3)
    task.threshold = 0.6
    assert task.predict(model, batch)[0] == {"boxes": [], "scores": [], "labels": []}


def test_a_validation_mosaic_is_refused(voc):
    with validation(voc, 64, val_transforms=["mosaic"]) as val:
        trainer = fl.Trainer(build_yolox("yolox-nano", 3), val=val)
        with pytest.raises(fl.FeedlineError, match="without mosaic"):
            trainer.evaluate()


def test_the_defaults_are_the_published_recipe_and_another_optimizer_starts_afresh(voc):
    published = settle_keys(Detect(), fl.Plan.load(EXAMPLES / "coco.yaml"), {}, None)
    default = settle_keys(Detect(), plan_of(voc, batch_size=64), {}, None)
    assert (default.schedule, default.ema) == (published.schedule, published.ema)
    model = nn.Linear(1, 1)
    for optimizer, expected in (
        (None, {"lr": 0.0025, "momentum": 0.9, "nesterov": True, "weight_decay": 5e-4}),
        ("adamw", {"lr": 0.001, "weight_decay": 0.01}),
    ):
        with fl.Loader(plan_of(voc, batch_size=16, optimizer=optimizer), workers=0) as loader:
            weights, biases = fl.Trainer(model, loader).optimizer.param_groups
        assert expected.items() <= weights.items()
        assert ("nesterov" in weights, biases["weight_decay"]) == (optimizer is None, 0)


@pytest.mark.filterwarnings("ignore:.*ALSO TRAINING FILES")
def test_the_torchvision_example_trains_and_evaluating_changes_nothing(voc):
    changes = [f"train={voc}", f"val={voc}", "model.pretrained=false", "batch_size=2"]
    plan = fl.Plan.load(EXAMPLES / "torchvision_detector.yaml", [*changes, "stages.0.size=64"])
    with fl.Loader(plan, workers=0) as loader, fl.Loader(plan, split="val", workers=0) as val:
        model, task = plan_model(builder_of(loader)).model, make_task(builder_of(loader))
        terms = task.loss(model, loader.batch(0))
        assert terms.keys() == {"classifier", "box_reg", "objectness", "rpn_box_reg"}
        sum(total / count for total, count in terms.values()).backward()
        assert model.inner.roi_heads.box_predictor.cls_score.weight.grad.any()
        before = [buffer.clone() for buffer in model.eval().buffers()]
        with torch.no_grad():
            figures = task.summarise([task.observe(model, val.batch(0))]).figures
    assert figures["loss"] > 0
    assert "ap" in figures
    assert all(map(torch.equal, before, model.buffers()))
    assert not any(module.training for module in model.modules())


class Interrupted(Exception):
    pass


class Spy(Detect):
    """Notes of each step whether its samples are mosaics, and whether it has the L1 term."""

    def __init__(self):
        self.steps, self.stop_at = [], None

    def loss(self, model, batch):
        if batch.step == self.stop_at:
            raise Interrupted
        terms = super().loss(model, batch)
        self.steps.append((batch.step, {len(each) > 3 for each in batch.boxes}, "l1" in terms))
        return terms


@pytest.mark.parametrize("stops", [[], [2, 3, 4]], ids=["prefetched", "resumed"])
def test_the_late_switch_fires_on_its_step(voc, tmp_path, stops):
    stages = [
        {"name": "mosaic", "steps": 3, "size": 64, "transforms": ["mosaic", "flip"]},
        {"name": "clean", "steps": 2, "transforms": ["letterbox"], "flags": {"l1_loss": True}},
    ]
    stages[1]["hold_lr"] = True
    schedule = {"warmup_epochs": 0}
    plan = plan_of(voc, batch_size=2, stages=stages, checkpoint_every=1, schedule=schedule)
    spy, lines, model = Spy(), [], build_yolox("yolox-nano", 3)
    for spy.stop_at in [*stops, None]:
        with fl.Loader(plan, workers=0 if stops else 2, prefetch=8, cache=0) as loader:
            out = tmp_path if stops else None
            trainer = fl.Trainer(model, loader, task=spy, out=out, callback=lines.append)
            with contextlib.suppress(Interrupted):
                trainer.fit()
    assert spy.steps == [(step, {step < 3}, step >= 3) for step in range(5)]
    assert {(line["stage"], "loss_l1" in line) for line in lines} == {
        ("mosaic", False),
        ("clean", True),
    }
    assert lines[-1]["lr"] == pytest.approx(0.05 * 0.01 * 2 / 64)
