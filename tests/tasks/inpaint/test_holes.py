import cv2
import numpy as np
import pytest

from feedline.tasks.inpaint.holes import Holes
from tests.transforms.blank_sequences import Blank, targets_after


def masks_of(seed, frames, size=(240, 432)):
    masks = np.zeros((len(frames), *size), bool)
    targets_after(Holes(), Blank(1), seed)["holes"].draw(frames, masks)
    return masks


def centre(mask):
    return np.argwhere(mask).mean(0)


@pytest.fixture(scope="module")
def pairs():
    return np.stack([masks_of(seed, [seed, seed + 1]) for seed in range(100)])


def test_a_hole_is_one_solid_blob_of_moderate_size(pairs):
    for mask in pairs[:, 0]:
        outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        assert len(outlines) == 1
        _, _, width, height = cv2.boundingRect(outlines[0])
        assert 0.1 < width / 432 < 0.9
        assert 0.1 < height / 240 < 0.9
    assert 0.08 < pairs.mean() < 0.25


def test_half_stand_still_and_the_others_drift_a_few_pixels_per_frame(pairs):
    moving = [pair for pair in pairs if not np.array_equal(*pair)]
    speeds = [np.linalg.norm(centre(after) - centre(before)) for before, after in moving]
    assert 35 <= len(moving) <= 65
    assert 1 < np.median(speeds) < 3
    assert max(speeds) < 7


@pytest.mark.parametrize("seed", range(20))
def test_a_hole_never_leaves_the_frame(seed):
    blob = targets_after(Holes(), Blank(1), seed)["holes"]
    frames = [*range(0, 2000, 37), 10**7]
    masks = masks_of(seed, frames, (120, 216))
    x, y = blob.outline.real, blob.outline.imag
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 * blob.box.prod() / 4
    assert (masks.mean((1, 2)) > 0.8 * area).all()  # it may shrink by a tenth each way
    assert masks[:, [0, -1]].mean() + masks[:, :, [0, -1]].mean() < 0.01


def test_a_frames_hole_does_not_depend_on_the_other_frames_drawn():
    for seed in range(6):
        assert np.array_equal(masks_of(seed, [40, 3]), masks_of(seed, range(41))[[40, 3]])
