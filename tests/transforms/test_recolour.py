import cv2
import numpy as np
import pytest

from feedline.transforms.recolour import shift_hsv


def by_opencv(pixels, hue, saturation, value):
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV) + np.int16([hue, saturation, value])
    hsv[..., 0] %= 180
    return cv2.cvtColor(hsv.clip(0, 255).astype(np.uint8), cv2.COLOR_HSV2RGB)


def test_every_colour_is_shifted_as_opencv_does_it():
    colours = np.arange(1 << 24, dtype="<u4").view(np.uint8).reshape(16, -1, 256, 4)[..., :3]
    shifts = np.random.default_rng(0).integers(-40, 40, (16, 3)).tolist()
    for some, shift in zip(colours, shifts, strict=True):
        shift_hsv(pixels := some.copy(), *shift)
        assert np.array_equal(pixels, by_opencv(some.copy(), *shift))


@pytest.mark.parametrize("width", [1, 32, 63, 64, 65, 96])
@pytest.mark.parametrize("shift", [(5, 0, 0), (-179, 300, -9), (400, -1000, 20000)])
def test_a_part_of_a_picture_is_shifted_whatever_its_width(width, shift):
    before = np.random.default_rng(0).integers(0, 256, (5, 100, 3), np.uint8)
    expected, found = before.copy(), before.copy()
    expected[1:4, 2 : 2 + width] = by_opencv(before[1:4, 2 : 2 + width], *shift)
    shift_hsv(found[1:4, 2 : 2 + width], *shift)
    assert np.array_equal(found, expected)
