import cv2
import numpy as np
import pytest
import torch

import feedline as fl
from feedline.tasks.detect import transforms as detect_transforms
from tests.sources.still_files import voc_xml, write
from tests.tasks.box_files import (
    COLOURS,
    colour_masks,
    extent,
    plan_of,
    png,
    scene,
    write_scenes,
)

RECIPE = ["mosaic", "affine", "mixup", "hsv", "flip"]
OWN = {"dataset": "tests.tasks.box_files:Scenes", "name": "own"}


@pytest.fixture(scope="module")
def voc(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("voc"))


def batches(plan, count=3, **options):
    with fl.Loader(plan, **{"workers": 0, "cache": 0} | options) as loader:
        return loader.classes, [loader.batch(step) for step in range(count)]


def check_boxes_fit_their_rectangles(classes, made, turned=True):
    """No colour shows outside its boxes, and each box is filled by its colour to all four sides."""
    tight = 0
    for batch in made:
        for image, boxes, labels in zip(batch.images, batch.boxes, batch.labels, strict=True):
            assert (boxes.dtype, labels.dtype) == (torch.float32, torch.int64)
            limits = np.array(image.shape[:0:-1] * 2)
            masks = colour_masks(image)
            stray = masks.copy()
            for box, label in zip(boxes.numpy(), labels, strict=True):
                assert (box == box.clip(0, limits)).all()
                assert min(box[2:] - box[:2]) > 1
                channel = COLOURS.index(classes[label])
                around = np.rint(box + np.array([-1, -1, 1, 1])).clip(0).astype(int)
                x0, y0, x1, y1 = around
                stray[channel, y0:y1, x0:x1] = False
                is_cut = (box[:2] < 1).any() or (box[2:] > limits[2:] - 1).any()
                if not (is_cut and turned) and min(box[2:] - box[:2]) > 5:
                    painted = extent(masks[channel, y0:y1, x0:x1]) + np.tile(around[:2], 2)
                    assert np.abs(painted - box).max() < 2.5
                    tight += 1
            for mask in stray.astype(np.uint8):  # a sliver's box is dropped
                assert not cv2.erode(mask, np.ones((3, 3)), borderValue=0).any()
    assert tight >= 5


def upside_down(record, rng):
    record.image = record.image[::-1]
    record.boxes[:, [1, 3]] = len(record.image) - record.boxes[:, [3, 1]]
    return record


@pytest.mark.parametrize("size", [96, [64, 128]])
@pytest.mark.parametrize(
    "transforms",
    [
        [],
        ["resize"],
        ["center_crop"],
        [{"random_resized_crop": {"scale": [0.8, 1]}}],
        ["letterbox", "hsv", "flip"],
        [{"affine": {"scale": [0.5, 1], "degrees": 40, "shear": 10}}],
        ["mosaic"],
        ["mosaic", "affine"],
        ["mixup"],
        ["flip", "hsv", "mosaic", "mixup", {"affine": {"scale": 0.9}}],
        ["mosaic", f"{__name__}:upside_down", "affine"],
        RECIPE,
    ],
    ids=str,
)
def test_painted_rectangles_stay_under_their_boxes(voc, transforms, size):
    classes, made = batches(plan_of(voc, transforms, size))
    check_boxes_fit_their_rectangles(classes, made, turned="affine" in str(transforms))


def test_layouts_mix_with_their_classes_joined_by_name(tmp_path):
    paths = [write_scenes(tmp_path / name, name) for name in ("yolo", "voc", "coco")]
    assert len({tuple(fl.open_source(path).classes) for path in paths}) == 3
    classes, made = batches(plan_of([*paths, OWN], RECIPE), 4)
    assert classes == COLOURS
    assert {id.split(":")[0] for batch in made for id in batch.ids} == {
        "yolo",
        "voc",
        "coco",
        "own",
    }
    check_boxes_fit_their_rectangles(classes, made)


def test_a_batch_is_the_same_with_workers_a_cache_and_other_ranks(voc):
    plan = plan_of(voc, RECIPE)
    whole = batches(plan, 2)[1][1]
    with fl.Loader(plan, workers=1, cache="8MB", rank=1, world_size=2) as loader:
        loader.step = 1
        half = next(iter(loader))
        assert torch.equal(half.images, whole.images[3:])
        assert [each.tolist() for each in half.boxes] == [each.tolist() for each in whole.boxes[3:]]


def test_a_sample_that_skips_mosaic_is_only_letterboxed(voc):
    _, made = batches(plan_of(voc, [{"mosaic": {"p": 0.5}}, "affine", "mixup"]), 6)
    _, plain = batches(plan_of(voc), 6)
    same = [
        torch.equal(one, other)
        for ours, theirs in zip(made, plain, strict=True)
        for one, other in zip(ours.images, theirs.images, strict=True)
    ]
    assert 10 <= sum(same) <= 26


def test_multi_scale_draws_a_size_every_few_steps_and_renders_at_it(voc):
    size = {"min": 64, "max": 128, "step": 32, "every": 2}
    classes, made = batches(plan_of(voc, RECIPE, size, batch_size=2), 20)
    sides = [batch.images.shape[-1] for batch in made]
    assert set(sides) == {64, 96, 128}
    assert sides[::2] == sides[1::2]
    check_boxes_fit_their_rectangles(classes, made)


def with_backgrounds(root):
    black = png(np.zeros((40, 40, 3), np.uint8))
    return write(write_scenes(root, count=1), {f"empty{n}.png": black for n in range(5)})


def test_the_partner_in_mixup_has_boxes(tmp_path):
    _, made = batches(plan_of(with_backgrounds(tmp_path), [{"mixup": {"scale": 1}}]))
    for batch in made:
        expected = [3 if "empty" in id else 6 for id in batch.ids]
        assert [len(boxes) for boxes in batch.boxes] == expected


def test_mixup_goes_without_a_partner_if_it_finds_no_boxes(tmp_path, monkeypatch):
    monkeypatch.setattr(detect_transforms, "PARTNER_DRAWS", 3)
    source = {"path": with_backgrounds(tmp_path), "rename": dict.fromkeys(COLOURS)}
    (batch,), (plain,) = (batches(plan_of([source], t), 1)[1] for t in (["mixup"], []))
    assert torch.equal(batch.images, plain.images)
    assert [tuple(boxes.shape) for boxes in batch.boxes] == [(0, 4)] * 6


@pytest.mark.parametrize("scale", [0.5, 8], ids=["in sight", "mostly out of sight"])
def test_bad_partners_are_redrawn_wherever_they_land(tmp_path, scale):
    """The bad record is the only one with a class of its own, and its header is sound."""
    pixels, _ = scene(0)
    xml = voc_xml(("ghost", 1, 1, *pixels.shape[1::-1]), size=pixels.shape[1::-1])
    cut, garbage = png(pixels)[:-150], b"no picture"
    made = []
    for name, content in (("cut", cut), ("garbage", garbage)):
        root = write(write_scenes(tmp_path / name), {"bad.png": content, "bad.xml": xml})
        transforms = ["mosaic", {"affine": {"scale": scale}}, "mixup"]
        classes, found = batches(plan_of([{"path": root, "name": "data"}], transforms), 4)
        assert all(classes.index("ghost") not in each for batch in found for each in batch.labels)
        made.append(torch.cat([batch.images for batch in found]))
    assert torch.equal(*made)


def test_validation_keeps_the_truth_under_the_plans_classes_and_the_way_back(tmp_path):
    source = {"path": write_scenes(tmp_path, ignored="red"), "rename": {"blue": None}}
    plan = plan_of([source], val=[source], val_transforms=["letterbox", {"flip": {"p": 1}}])
    classes, (batch,) = batches(plan, 1, split="val")
    (pixels, boxes), original = scene(0), batch.originals[0]
    assert original.size == pixels.shape[:2]
    assert [classes[label] for label in original.truth.labels] == ["green", "red"]
    assert original.truth.boxes.tolist() == [boxes["green"], boxes["red"]]
    assert original.truth.crowd.tolist() == [False, True]
    np.testing.assert_allclose(original.boxes(batch.boxes[0].numpy()), [boxes["green"]], atol=1e-3)


def forgetful(record, rng):
    record.boxes = record.boxes[1:]
    return record


def counting_from_1(record, rng):
    record.labels += 1
    return record


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ("forgetful", "as many integer .labels."),
        ("counting_from_1", "png has label 3, of 3 classes"),
    ],
)
def test_a_transform_that_spoils_the_labels_is_an_error(voc, transform, message):
    with pytest.raises(fl.FeedlineError, match=message):
        batches(plan_of(voc, [f"{__name__}:{transform}"]))


def test_a_shear_that_could_flatten_the_picture_is_refused(voc):
    with pytest.raises(fl.FeedlineError, match=r"shear.*under 45"):
        plan_of(voc, [{"affine": {"shear": 45}}])


def test_affine_turns_a_classified_picture_about_its_centre(tmp_path):
    pixels = scene(0)[0][:60, :60]
    write(tmp_path, {"a/0.png": png(pixels), "b/0.png": png(pixels)})
    turn = {"affine": {"scale": 1, "degrees": [90, 90], "shear": 0, "translate": 0}}
    _, (batch,) = batches(plan_of(tmp_path, [turn], 60, task="classify"), 1)
    np.testing.assert_allclose(batch.images[0].permute(1, 2, 0), np.rot90(pixels), atol=1)
