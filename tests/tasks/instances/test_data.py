import json
import pickle
import sys
from dataclasses import replace

import cv2
import numpy as np
import psutil
import pytest
import torch
from pycocotools import mask as coco
from pycocotools.coco import COCO

import feedline as fl
from feedline.loader.recipes.batch import take
from tests.sources.still_files import write
from tests.tasks import object_files
from tests.tasks.box_files import COLOURS, extent, png
from tests.tasks.object_files import (
    CROP,
    FORMATS,
    ORDERS,
    TURN,
    batches,
    coco_file,
    order_name,
    outlined_scene,
    write_outlined,
)

OWN = {"dataset": "tests.tasks.object_files:Outlined", "name": "own"}
HERE = "tests.tasks.instances.test_data"


def plan_of(*arguments, **keys):
    return object_files.plan_of("instances", *arguments, **keys)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return write_outlined(tmp_path_factory.mktemp("coco"))


def check_masks_match_their_pixels(classes, made, level=128):
    """A colour's masks differ from where it shows only along edges, and not more to one side."""
    shifts, holes = [], 0
    for batch in made:
        for at, image in enumerate(batch.images.numpy().astype(int)):
            masks, boxes, labels = batch.masks[at], batch.boxes[at], batch.labels[at].tolist()
            assert (masks.dtype, masks.shape) == (torch.bool, (len(boxes), *image.shape[1:]))
            assert boxes.tolist() == [extent(mask).tolist() for mask in masks.numpy()]
            holes += sum(
                cv2.connectedComponents(1 - m.view(np.uint8))[0] > 2 for m in masks.numpy()
            )
            for name, shown in zip(COLOURS, image - image.min(0) > level, strict=True):
                own = masks.numpy()[[classes[label] == name for label in labels]].any(0)
                wrong = (own != shown).astype(np.uint8)
                assert not cv2.erode(wrong, np.ones((3, 3)), borderValue=0).any()
                if shown.sum() > 500:
                    assert wrong.sum() < 0.15 * shown.sum()
                    shifts.append(np.argwhere(own).mean(0) - np.argwhere(shown).mean(0))
    assert np.abs(np.median(shifts, axis=0)).max() < 0.25
    assert holes >= 3


@pytest.mark.parametrize("transforms", [*ORDERS, [CROP, "mosaic", TURN]], ids=order_name)
def test_masks_match_their_pixels_and_boxes_are_tight(scenes, transforms):
    level = 60 if "mixup" in transforms else 128
    check_masks_match_their_pixels(*batches(plan_of(scenes, transforms)), level)


def test_changes_of_colour_and_erasing_leave_the_masks_alone(scenes):
    plain = batches(plan_of(scenes, [TURN]), 1)[1][0]
    recoloured = ["hsv", "color_jitter", "grayscale", "blur", "solarize", "random_erase"]
    other = batches(plan_of(scenes, [TURN, *recoloured]), 1)[1][0]
    assert not torch.equal(plain.images, other.images)
    assert torch.equal(torch.cat(plain.masks), torch.cat(other.masks))


def test_masks_follow_the_turns_of_trivial_augment(scenes):
    """It changes colours too, so only samples that still have pure ones can be judged."""
    judged = 0
    for batch in batches(plan_of(scenes, ["resize", "trivial_augment"]), 10)[1]:
        for image, masks in zip(batch.images.numpy(), batch.masks, strict=True):
            if (image == 114).all(0).sum() > 300 and len(masks):  # it was moved
                shown = np.ptp(image, axis=0) > 128
                assert (masks.any(0).numpy() != shown).sum() < 0.1 * shown.sum()
                judged += 1
    assert judged >= 5


@pytest.mark.parametrize("format", [*FORMATS[1:], "dataset"])
def test_every_source_gives_the_same_masks(scenes, tmp_path, format):
    source = OWN if format == "dataset" else write_outlined(tmp_path, format)
    found = []
    for each in (scenes, source):
        classes, [batch] = batches(plan_of(each, val=[each], val_size=150), 1, split="val")
        masks = {
            (at, classes[label]): (mask, coco.decode(original.truth.masks[row]))
            for at, original in enumerate(batch.originals)
            for row, (label, mask) in enumerate(zip(batch.labels[at], batch.masks[at], strict=True))
        }
        found.append(masks)
    assert found[0].keys() == found[1].keys()
    for (at, name), (mask, truth) in found[1].items():
        slack = 8 if format == "yolo" else 0  # fractions do not give back the very same corners
        assert (mask != found[0][at, name][0]).sum() <= slack
        assert (truth != outlined_scene(at)[1][name][1]).sum() <= slack


def half_turn_without_the_first(record, rng):
    record.image = record.image[::-1, ::-1]
    record.masks, record.labels = record.masks[1:, ::-1, ::-1], record.labels[1:]
    return record


def half_turn(record, rng):
    assert record.boxes.tolist() == [extent(mask).tolist() for mask in record.masks]
    record.image, record.masks = record.image[::-1, ::-1], record.masks[:, ::-1, ::-1]
    return record


def image_alone(record, rng):
    record.image = record.image[::2, ::2]
    return record


def darker(record, rng):
    record.image = record.image // 2
    return record


def test_a_transform_of_the_users_gets_and_gives_masks(scenes):
    check_masks_match_their_pixels(*batches(plan_of(scenes, [TURN, f"{HERE}:half_turn", TURN])))
    fewer = batches(plan_of(scenes, [f"{HERE}:half_turn_without_the_first"]), 1)[1][0]
    assert [len(masks) for masks in fewer.masks] == [2] * 6
    with pytest.raises(fl.FeedlineError, match=r"After a transform of yours.*and the image is \["):
        batches(plan_of(scenes, [f"{HERE}:image_alone"]))


def test_originals_are_lost_only_if_a_transform_moves_the_masks(scenes):
    for name, kept in (("darker", True), ("half_turn", False)):
        plan = plan_of(scenes, val=[scenes], val_transforms=["letterbox", f"{HERE}:{name}"])
        originals = batches(plan, 1, split="val")[1][0].originals
        assert [each is not None for each in originals] == [kept] * 6


class Items:
    classes = ("thing",)

    def __init__(self, masks, labels):
        self.item = {"image": np.zeros((4, 4, 3), np.uint8), "masks": masks, "labels": labels}

    def __len__(self):
        return 6

    def __getitem__(self, number):
        return self.item


def items(masks, labels):
    return {"dataset": f"{HERE}:Items", "args": {"masks": masks, "labels": labels}}


@pytest.mark.parametrize(
    ("masks", "labels", "message"),
    [
        ([[[1] * 4] * 4], [0, 0], r"they are \[1, 4, 4\] and \[2\]"),
        ([[1] * 4] * 4, [0], r"they are \[4, 4\]"),
        ([[[0, 1, 2, 0]] * 4], [0], "a mask holds 2"),
        ([[[1] * 2] * 2], [0], r"they are \[2, 2\], and the image is \[4, 4\]"),
        (None, [], "they are None"),
    ],
)
def test_masks_that_cannot_be_meant_are_refused(masks, labels, message):
    with pytest.raises(fl.FeedlineError, match=f'needs "masks".*{message}'):
        batches(plan_of(items(masks, labels)))


@pytest.mark.parametrize("source", [items([], []), items([[[0] * 4] * 4], [0])])
@pytest.mark.parametrize("transforms", [["flip"], ["mosaic", TURN]])
def test_a_picture_without_objects_has_no_masks_of_the_stages_size(source, transforms):
    batch = batches(plan_of(source, transforms, size=[4, 4]), 1)[1][0]
    assert [masks.shape for masks in batch.masks] == [(0, 4, 4)] * 6
    assert [boxes.shape for boxes in batch.boxes] == [(0, 4)] * 6


def test_a_dropped_class_takes_its_masks_along(scenes):
    source = {"path": scenes, "rename": {"green": None}}
    classes, [batch] = batches(plan_of(source, val=[source]), 1, split="val")
    for at, original in enumerate(batch.originals):
        assert len(original.truth.masks) == len(batch.masks[at]) == 2
        for row, label in enumerate(batch.labels[at]):
            shown = batch.images[at, COLOURS.index(classes[label])][batch.masks[at][row]]
            assert shown.float().mean() > 220
            true = outlined_scene(at)[1][classes[label]][1]
            assert np.array_equal(coco.decode(original.truth.masks[row]), true)


def test_real_outlines_have_the_pixels_that_pycocotools_gives_them(real_data):
    root = real_data / "coco-people"
    oracle = COCO(root / "annotations/instances_val2017.json")
    source = fl.open_source(root, "val", task="instances")
    ids, crowds = {f"val2017/{e['file_name']}": n for n, e in oracle.imgs.items()}, 0
    for index, record in enumerate(source):
        objects = sorted(oracle.imgToAnns[ids[record.id]], key=lambda each: each["iscrowd"])
        truth = source.truth(index)
        assert truth.areas.tolist() == [each["area"] for each in objects]
        assert truth.crowd.tolist() == [each["iscrowd"] for each in objects]
        expected = [oracle.annToMask(each) for each in objects]
        assert all(map(np.array_equal, map(coco.decode, truth.masks), expected))
        assert len(record.masks) == len(objects) - truth.crowd.sum()
        assert all(map(np.array_equal, record.masks, expected))
        crowds += truth.crowd.sum()
    assert crowds


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """One picture with 300 objects of 30 × 30 pixels."""
    corners = np.random.default_rng(0).integers(0, 610, (300, 2)).tolist()
    annotations = [
        {"image_id": 0, "category_id": 0, "segmentation": [[x, y, x + 30, y, x, y + 30]]}
        for x, y in corners
    ]
    content = coco_file([(640, 640)], annotations, [{"id": 0, "name": "cell"}])
    files = {"0.png": png(np.zeros((640, 640, 3), np.uint8)), "cells.json": content}
    return plan_of(write(tmp_path_factory.mktemp("crowded"), files), size=640, batch_size=4)


def test_masks_travel_packed_and_a_part_of_a_batch_expands_only_its_own(crowded):
    batch = batches(crowded, 1)[1][0].to("cpu")
    assert take(batch, slice(1, 2)).masks[0].shape == (300, 640, 640)
    assert len(pickle.dumps(batch)) < 1.1 * batch.images.nbytes


@pytest.mark.skipif(sys.platform != "linux", reason="others count untouched pages differently")
def test_expanded_masks_take_memory_only_where_their_objects_are(crowded):
    batch = batches(crowded, 1)[1][0]
    before = psutil.Process().memory_info().rss
    dense = sum(masks.nbytes for masks in batch.masks)
    assert dense == 4 * 300 * 640 * 640
    assert psutil.Process().memory_info().rss - before < dense / 8


def test_the_masks_of_a_batch_are_an_ordinary_list(scenes):
    batch = batches(plan_of(scenes), 1)[1][0]
    assert type(batch.masks) is list
    batch.masks[1][0] = False
    assert not take(batch.to("cpu"), slice(1, 3)).masks[0][0].any()
    assert replace(batch, masks=batch.masks[::-1]).masks[0] is batch.masks[-1]


def test_outlines_are_part_of_the_loaders_state_for_this_task_alone(tmp_path):
    root = write_outlined(tmp_path)

    def states():
        plans = (object_files.plan_of(task, root) for task in ("instances", "detect"))
        return [fl.Loader(plan, workers=0).state_dict() for plan in plans]

    before, content = states(), json.loads((root / "instances.json").read_text())
    content["annotations"][0]["segmentation"][0][2] -= 3
    (root / "instances.json").write_text(json.dumps(content))
    assert [a == b for a, b in zip(before, states(), strict=True)] == [False, True]
