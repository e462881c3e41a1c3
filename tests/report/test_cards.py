import re

import numpy as np
import pytest

import feedline as fl
from feedline.loader.loader import builder_of
from feedline.report.cards import cards
from feedline.report.drawing import Box, class_colour
from feedline.tasks.common.strips import GAP
from feedline.tasks.detect.pictures import named_sparingly
from feedline.tasks.inpaint.pictures import HOLE, flow_colours
from feedline.tasks.views.pictures import INPUT, TARGET, depth_colours
from tests.report import plans


def first_cards(plan, most):
    loader = fl.Loader(plan, workers=0, cache=0)
    batch = loader.batch(0)
    return batch, cards(builder_of(loader).recipe, batch, loader.classes, most)


def test_mixed_shares_are_those_of_the_pixels(tmp_path):
    batch, drawn = first_cards(plans.classify(tmp_path, batch_size=12), 192)
    assert [card.id for card in drawn] == batch.ids
    mixed = [card for card in drawn if "+" in card.label]
    assert mixed
    for card in mixed:
        for percent, name in re.findall(r"(\d+)% (\S+)", card.label):
            colour = plans.COLOURS[name.replace(plans.BOLD, "bold")]
            share = (np.array(card.picture) == colour).all(2).mean()
            assert 100 * share == pytest.approx(int(percent), abs=1)


@pytest.mark.parametrize(("most", "edges"), [(640, [32, 191]), (160, [16, 95])])
def test_boxes_follow_the_picture_s_scale(tmp_path, most, edges):
    _, (card, _) = first_cards(plans.detect(tmp_path), most)
    row = np.array(card.picture)[card.picture.height // 4]
    assert np.flatnonzero((row == class_colour(0)).all(1))[[0, -1]].tolist() == edges
    assert card.label == f"1 × {plans.BOLD}"


def test_in_a_crowd_only_the_largest_box_of_each_class_is_named():
    boxes = [Box((0, 0, n, n), class_colour(n % 2), str(n)) for n in range(20)]
    assert [box.text for box in named_sparingly(boxes) if box.text] == ["19", "18"]
    assert all(box.text for box in named_sparingly(boxes[:5]))


def test_a_clip_shows_its_holes_above_both_flows(tmp_path):
    batch, (card, _) = first_cards(plans.inpaint(tmp_path), 64)
    strip = np.array(card.picture)
    assert strip.shape[:2] == (3 * 48 + 2 * GAP, 3 * 64 + 2 * GAP)
    frame, hole = batch.images[0, 2].movedim(0, -1).numpy()[16:], batch.masks[0, 2, 0, 16:].numpy()
    shown = strip[16:48, -64:]  # under the frame's number
    assert hole.any()
    assert ((shown == frame) | (shown == 255))[~hole].all()
    assert np.abs(shown[hole] - (frame[hole] + np.array(HOLE)) / 2).max() <= 1
    leftwards, rightwards = strip[75, -1], strip[-1, -1]
    assert (leftwards.argmin(), rightwards.argmax()) == (0, 0)  # cyan and red


def test_views_show_inputs_targets_cameras_and_depth(tmp_path):
    pytest.importorskip("OpenEXR")
    _, (card, _) = first_cards(plans.views(tmp_path), 64)
    strip, pitch = np.array(card.picture), 64 + GAP
    assert [tuple(strip[0, view * pitch]) for view in range(3)] == [INPUT, INPUT, TARGET]
    assert strip.shape[:2] == (2 * 48 + GAP, 4 * pitch - GAP)
    near, far = strip[-1, 0].astype(int), strip[-1, 63].astype(int)
    assert near.sum() > 2 * far.sum()


def test_still_flow_and_flat_or_unknown_depth_have_colours():
    (still,), fastest = flow_colours(np.zeros((1, 2, 4, 4), np.float32))
    assert fastest == 0
    assert (still == 240).all()
    (shades,), near, far = depth_colours(np.array([[[0, 2, 2]]], np.float32))
    assert (near, far) == (2, 2)
    assert shades.any(2).tolist() == [[False, True, True]]
