"""COCO's sample results, replayed by a model, score what COCO's own tools give them.

They take the whole way: the reader, the loader, the canvas, and back to the original pixels.
"""

import contextlib
import io
import json

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import nn

import feedline as fl
from feedline.models.roi_outputs import GRID_SHIFT
from tests.training.processes import run_ranks

SIDE = 96  # of the canvas
FILES = {
    "instances": ("truth.json", "masks.json"),
    "pose": ("keypoints-truth.json", "keypoints.json"),
}
KNOWN = {
    "instances": {"mask_ap": 0.319545, "mask_ap50": 0.562288},
    "pose": {"keypoint_ap": 0.860890, "keypoint_ap50": 0.993145},
}
IN_COCOS_ORDER = {
    "instances": [f"mask_ap{end}" for end in ("", "50", "75", "_small", "_medium", "_large")],
    "pose": [f"keypoint_ap{end}" for end in ("", "50", "75", "_medium", "_large")],
}


class Replay(nn.Module):
    """Knows a picture by its brightness, which is its place in the file."""

    mean, std = 0, 1 / 255

    def __init__(self, truth, results, classes):
        super().__init__()
        self.weight, self.images, self.results = (
            nn.Parameter(torch.ones(())),
            truth["images"],
            results,
        )
        self.labels = {each["id"]: classes.index(each["name"]) for each in truth["categories"]}

    def forward(self, images, targets=None):
        if self.training:
            return {"loss": self.weight}
        return [self.found(self.images[round(float(image[0, 9, 9]))]) for image in images]

    def found(self, image):
        own = [each for each in self.results if each["image_id"] == image["id"]]
        zoom = SIDE / max(image["height"], image["width"])
        whole = torch.tensor([0, 0, image["width"], image["height"]])
        found = {
            "boxes": (zoom * whole - GRID_SHIFT).expand(len(own), 4),
            "scores": torch.tensor([each["score"] for each in own]),
            "labels": torch.tensor([self.labels[each["category_id"]] for each in own]),
        }
        if "keypoints" in self.results[0]:
            points = torch.tensor([each["keypoints"] for each in own]).view(-1, 17, 3)
            return found | {"keypoints": points * torch.tensor([zoom, zoom, 1])}
        # Each mask is a grid with a cell for each pixel, over a box around the whole image.
        masks = np.array([coco_masks.decode(each["segmentation"]).T for each in own])
        return found | {"box_masks": torch.from_numpy(masks).mT if own else torch.zeros(0, 1, 1)}


def write_dataset(root, truth):
    root.mkdir()
    for place, image in enumerate(truth["images"]):
        image["file_name"] = f"{image['id']:06d}.png"
        Image.new("L", (image["width"], image["height"]), place).save(root / image["file_name"])
    (root / "annotations.json").write_text(json.dumps(truth))


def evaluate(task, root, files, out):
    truth, results = (json.loads(file.read_text()) for file in files)
    plan = fl.Plan(
        task=task, batch_size=3, train=root, val=root, stages={"epochs": 1}, val_size=SIDE
    )
    with fl.Loader(plan, split="val", workers=0, cache=0) as val:
        figures = fl.Trainer(Replay(truth, results, val.classes), val=val, device="cpu").evaluate()
    out.write_text(json.dumps(figures))


def by_pycocotools(task, files):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(files[0])
        truth.dataset.setdefault("info", {})
        kind = "segm" if task == "instances" else "keypoints"
        evaluation = COCOeval(truth, truth.loadRes(str(files[1])), kind)
        for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
            step()
    return dict(zip(IN_COCOS_ORDER[task], evaluation.stats, strict=False))


@pytest.mark.filterwarnings("ignore:.*ALSO TRAINING FILES", "ignore::DeprecationWarning")
@pytest.mark.parametrize("task", FILES)
def test_the_figures_are_the_known_ones_on_one_rank_and_on_three(task, real_data, tmp_path):
    files = [real_data / "coco-metric" / name for name in FILES[task]]
    write_dataset(tmp_path / "data", json.loads(files[0].read_text()))
    evaluate(task, tmp_path / "data", files, tmp_path / "1.json")
    run_ranks(3, evaluate, task, tmp_path / "data", files, tmp_path / "3.json", logs=tmp_path)
    one, three = (json.loads((tmp_path / f"{ranks}.json").read_text()) for ranks in (1, 3))
    for wanted in (KNOWN[task], by_pycocotools(task, files)):
        assert {name: one[name] for name in wanted} == pytest.approx(wanted, abs=1e-6)
    assert three == one
