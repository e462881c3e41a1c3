import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torchvision.transforms import RandomResizedCrop

from feedline.geometry.affine import bounds
from tests.transforms.canvas import distance, photo, plain, rendered, views


def window(view):
    """The part of the picture that the canvas shows."""
    return view.tiles[0].matrix.inverse().hull(bounds(view.size))


def pillow(pixels, box, size):
    return Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BILINEAR, box)


@pytest.mark.parametrize(
    ("transforms", "size", "box"),
    [
        (["resize"], (20, 50), (0, 0, 80, 60)),
        (["center_crop"], (24, 24), (10, 0, 70, 60)),
        (["center_crop"], (10, 40), (0, 20, 80, 40)),
        ([{"center_crop": {"fraction": 0.5}}], (45, 45), (25, 15, 55, 45)),
        ([], (24, 24), (10, 0, 70, 60)),
    ],
)
def test_fixed_crops_are_pillows(transforms, size, box):
    assert distance(rendered(photo(), transforms, size), pillow(photo(), box, size)).mean() < 0.6


def test_a_random_crop_shows_its_window_as_pillow_would():
    for view in views(photo(), ["random_resized_crop"], (24, 32), 10):
        assert distance(view.render(), pillow(photo(), window(view), (24, 32))).mean() < 0.6


def test_random_crops_are_distributed_like_torchvisions():
    drawn = views(plain(0, 750, 1000), ["random_resized_crop"], (8, 8), 500)
    ours = np.array([window(view) for view in drawn])
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        image, ranges = torch.empty(1, 750, 1000), ([0.08, 1], [3 / 4, 4 / 3])
        theirs = [RandomResizedCrop.get_params(image, *ranges) for _ in range(500)]
    y, x, height, width = np.array(theirs).T
    widths, heights = (ours[:, 2:] - ours[:, :2]).T
    pairs = [(ours[:, 0], x), (ours[:, 1], y), (widths * heights, width * height)]
    for one, other in [*pairs, (widths / heights, width / height)]:
        assert stats.ks_2samp(one, other).pvalue > 1e-3
    assert ours.min() > -1e-6
    assert (ours[:, 2:].max(0) < [1000.001, 750.001]).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 2)])
@pytest.mark.parametrize("name", ["random_resized_crop", "center_crop", "resize"])
def test_a_crop_of_a_picture_of_any_shape_shows_nothing_else(shape, name):
    for view in views(plain(200, *shape), [name], (8, 12), 5):
        assert np.array_equal(view.render(), plain(200, 8, 12))


def test_a_letterbox_is_at_the_top_left_on_grey():
    expected = plain(114, 20, 20)
    expected[:10] = 200
    assert np.array_equal(rendered(plain(200, 20, 40), ["letterbox"], (20, 20)), expected)


def test_a_flip_is_exact_and_as_frequent_as_asked():
    pixels = photo(6, 9)
    drawn = [view.render() for view in views(pixels, [{"flip": {"p": 0.25}}], count=200)]
    flipped = sum(np.array_equal(each, pixels[:, ::-1]) for each in drawn)
    assert flipped + sum(np.array_equal(each, pixels) for each in drawn) == 200
    assert stats.binomtest(flipped, 200, 0.25).pvalue > 1e-3


def test_vflip_and_rot90_move_whole_pixels():
    pixels = photo(40, 40)
    assert (rendered(pixels, [{"vflip": {"p": 1}}]) == pixels[::-1]).all()
    turns = [np.rot90(pixels, k).tobytes() for k in range(4)]
    drawn = [turns.index(view.render().tobytes()) for view in views(pixels, ["rot90"], count=200)]
    assert all(30 < drawn.count(k) < 70 for k in range(4))


def test_a_random_crop_that_does_not_scale_is_any_window_of_whole_pixels():
    pixels = np.random.default_rng(0).integers(0, 256, (10, 11, 3), np.uint8)
    windows = {pixels[y : y + 8, x : x + 8].tobytes() for y in range(3) for x in range(4)}
    drawn = views(pixels, ["random_crop"], (8, 8), count=150)
    assert {view.render().tobytes() for view in drawn} == windows


def test_a_random_crop_scales_the_short_side_and_pads_what_is_too_small():
    crop = {"random_crop": {"short_side": 20, "scale": [0.5, 1.5]}}
    shown = [
        (v.render()[..., 0] == 9).sum(0).max()
        for v in views(plain(9, 80, 120), [crop], (64, 64), 60)
    ]
    assert 10 <= min(shown) < 13 < 27 < max(shown) <= 30
