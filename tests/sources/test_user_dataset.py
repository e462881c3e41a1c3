import random

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.tv_tensors import BoundingBoxes

import feedline as fl
from feedline.sources.user_dataset import UserDataset
from feedline.targets.instances import Instances
from feedline.targets.label import Label

GREY = np.full((4, 6), 128, np.uint8)


class Items(list):
    classes = ("cat", "dog")
    targets = None


class Shades:
    """Dark cats and light dogs, each with a little noise."""

    classes = ("cat", "dog")

    def __init__(self, length):
        self.targets = [random.randrange(2) for _ in range(length)]

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, index):
        label = self.targets[index]
        return Image.new("L", (20, 20), 150 * label + random.randrange(100)), label


def _record(item):
    target = item[1] if isinstance(item, tuple) else item
    kind = Instances if isinstance(target, dict) and "boxes" in target else Label
    return UserDataset(Items([item]), "mine:Items", [kind])[0]


def test_a_plan_serves_a_dataset_with_holdout_and_seeded_items():
    source = {"dataset": f"{__name__}:Shades", "args": {"length": 20}, "name": "own", "holdout": 4}
    plan = fl.Plan(
        task="classify", train=[source], batch_size=8, stages=[{"epochs": 1, "size": 16}]
    )
    with fl.Loader(plan, workers=2) as loader:
        batches = list(loader)
    again = fl.Loader(plan, workers=0)
    for batch in batches:
        assert torch.equal(batch.images, again.batch(batch.step).images)
        assert torch.equal(batch.images[:, 0, 8, 8] >= 150, batch.labels == 1)
    [val] = fl.Loader(plan, split="val", workers=0)
    assert sorted(batches[0].ids + batches[1].ids + val.ids) == sorted(
        f"own:{n}" for n in range(20)
    )
    assert loader.classes == ["cat", "dog"]


@pytest.mark.parametrize(
    "image",
    [
        GREY,
        np.dstack([GREY] * 3),
        torch.from_numpy(GREY).expand(3, 4, 6),
        Image.fromarray(GREY).convert("P"),
        Image.fromarray(GREY.astype(np.uint16) * 257),
    ],
)
def test_an_image_in_any_usual_form_gives_the_same_pixels(image):
    record = _record((image, torch.tensor(1)))
    np.testing.assert_array_equal(record.image, np.dstack([GREY] * 3), strict=True)
    assert record.label == 1


def test_boxes_come_as_fields_or_as_torchvisions_target():
    target = {"boxes": torch.tensor([[0, 1, 2, 3]]), "labels": torch.tensor([1])}
    for record in (_record((GREY, target)), _record({"image": GREY, **target})):
        assert (record.boxes.tolist(), record.labels.tolist()) == ([[0, 1, 2, 3]], [1])
    assert _record((GREY, {"boxes": [], "labels": []})).boxes.shape == (0, 4)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (GREY, "it has no 'label'"),
        ((GREY, 0, 0), r"must be \(image, label\)"),
        ((torch.rand(3, 4, 4), 0), "float32"),
        ((GREY, 2), "no class 2"),
        ((GREY, 0.5), "integer"),
        ((GREY, {"boxes": np.ones((4, 5)), "labels": [0] * 5}), r"\[4, 5\] and \[5\]"),
        ((GREY, {"boxes": [[3, 3, 1, 1]], "labels": [0]}), "ends before"),
        ((GREY, {"boxes": [[0, 0, 1, np.nan]], "labels": [0]}), "not finite"),
        ((GREY, {"boxes": [[0, 0, 1, 1]], "labels": [0.5]}), "whole number"),
        (
            (
                GREY,
                {
                    "boxes": BoundingBoxes([[0, 0, 1, 1]], format="XYWH", canvas_size=(4, 6)),
                    "labels": [0],
                },
            ),
            "XYWH",
        ),
    ],
)
def test_a_wrong_item_is_named(item, message):
    with pytest.raises(fl.FeedlineError, match=f'Item 0 of "mine:Items".*{message}'):
        _record(item)


def test_classes_are_required_and_targets_must_be_among_them():
    with pytest.raises(fl.FeedlineError, match="`classes`"):
        UserDataset([1], "mine:Items", [Label])
    items = Items([(GREY, 0)])
    items.targets = torch.tensor([-1])
    with pytest.raises(fl.FeedlineError, match="no class -1"):
        UserDataset(items, "mine:Items", [Label])
