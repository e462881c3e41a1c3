import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from scipy import stats
from torchvision.transforms.v2.functional import gaussian_blur

from feedline.geometry.affine import Affine
from feedline.geometry.tile import IMAGES
from feedline.transforms.blur import Gaussian
from tests.transforms.canvas import distance, plain, rendered, views


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)


def blur(sigma):
    return {"blur": {"sigma": sigma, "p": 1}}


def by_torchvision(pixels, x, y):
    tensor = torch.from_numpy(pixels).movedim(-1, -3).float()
    return gaussian_blur(tensor, [41, 41], [x, y]).movedim(-3, -1)


@pytest.mark.parametrize("sigma", [0.1, 0.3, 0.45, 0.8, 1.16, 2, 5])
def test_blur_is_torchvisions(sigma):
    pixels = noise(45, 67)
    errors = distance(rendered(pixels, [blur(sigma)]), by_torchvision(pixels, sigma, sigma))
    assert errors.max() <= 2
    assert errors.mean() < 0.5


def test_sigma_is_pillows_radius():
    pixels = np.kron(noise(8, 8), np.ones((8, 8, 1), np.uint8))
    expected = Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(2))
    assert distance(rendered(pixels, [blur(2)]), expected)[8:-8, 8:-8].mean() < 1


def test_sigma_is_drawn_evenly_and_used_half_the_time():
    drawn = [view.effects for view in views(plain(0, 2, 2), ["blur"], count=400)]
    sigmas = [effects[0].x for effects in drawn if effects]
    assert stats.binomtest(len(sigmas), 400, 0.5).pvalue > 1e-3
    assert stats.kstest(sigmas, "uniform", (0.1, 1.9)).pvalue > 1e-3


def test_a_blur_is_stretched_and_turned_with_its_picture():
    pixels = noise(64, 128)
    first = by_torchvision(pixels, 4, 4).round().byte().numpy()
    expected = Image.fromarray(first).resize((32, 64), Image.Resampling.BILINEAR)
    found = rendered(pixels, [blur(4), "resize"], (64, 32))
    assert distance(found, expected)[:, 3:-3].max() <= 2
    assert Gaussian(1, 3).then(Affine(0, 1, 0, -1, 0, 9), (9, 9)) == (3, 1)


def test_frames_do_not_run_into_each_other_and_masks_stay_sharp():
    frames, mask = noise(3, 30, 40), noise(30, 40)
    expected = by_torchvision(frames, 1, 2)
    Gaussian(1, 2).apply(frames, IMAGES)
    Gaussian(1, 2).apply(mask, "masks")
    assert distance(frames, expected).max() <= 2
    assert np.array_equal(mask, noise(30, 40))


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (3, 2)])
@pytest.mark.parametrize("sigma", [1e-9, 2, 1e9])
def test_any_sigma_leaves_a_plain_picture_of_any_size_plain(size, sigma):
    pixels = plain((0, 77, 255), *size)
    assert np.array_equal(rendered(pixels, [blur(sigma)]), pixels)
