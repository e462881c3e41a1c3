import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from scipy import stats
from torchvision.transforms.functional import adjust_hue

from feedline.transforms import recolour
from feedline.transforms.table import COLOURS
from tests.transforms.canvas import distance, photo, plain, rendered, views


def enhanced(kind):
    return lambda image, factor: kind(image).enhance(factor)


@pytest.mark.parametrize(
    ("ours", "theirs", "settings", "levels"),
    [
        (recolour.brightness, enhanced(ImageEnhance.Brightness), [[0.01], [0.6], [1.9]], 1),
        (recolour.contrast, enhanced(ImageEnhance.Contrast), [[0.01], [0.6], [1.9]], 2),
        (recolour.saturation, enhanced(ImageEnhance.Color), [[0.01], [0.6], [1.9]], 2),
        (recolour.sharpness, enhanced(ImageEnhance.Sharpness), [[0.01], [1.9]], 2),
        (recolour.posterize, ImageOps.posterize, [[2], [8]], 0),
        (recolour.solarize, ImageOps.solarize, [[0], [100], [255]], 0),
        (recolour.autocontrast, ImageOps.autocontrast, [[]], 1),
        (recolour.equalize, ImageOps.equalize, [[]], 3),
        (recolour.shift_hsv, lambda image, hue: adjust_hue(image, hue / 180), [[-36], [72]], 9),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_each_operation_is_pillows(ours, theirs, settings, levels):
    for arguments in settings:
        pixels = photo(160, 160) if ours is recolour.equalize else photo()
        expected = theirs(Image.fromarray(pixels), *arguments)
        ours(pixels, *arguments)
        assert distance(pixels, expected)[1:-1, 1:-1].max() <= levels


@pytest.mark.parametrize("stretch", [recolour.autocontrast, recolour.equalize])
def test_a_plain_picture_has_no_contrast_to_stretch(stretch):
    stretch(pixels := plain((10, 100, 200)))
    assert np.array_equal(pixels, plain((10, 100, 200)))


def test_jitter_draws_its_factor_evenly_and_leaves_the_record_alone():
    jitter = {"color_jitter": {"brightness": 0.5, "contrast": 0, "saturation": 0}}
    pixels = plain(100, 2, 2)
    levels = [view.render().mean() for view in views(pixels, [jitter], count=300)]
    assert stats.kstest(levels, "uniform", (49.5, 101)).pvalue > 1e-3
    assert np.array_equal(pixels, plain(100, 2, 2))


def test_jitter_turns_the_hue_no_further_than_asked():
    jitter = {"color_jitter": {"brightness": 0, "contrast": 0, "saturation": 0, "hue": 0.1}}
    drawn = views(plain((0, 200, 200), 1, 1), [jitter], count=200)
    hues = [Image.fromarray(view.render()).convert("HSV").getpixel((0, 0))[0] for view in drawn]
    assert (min(hues) / 255, max(hues) / 255) == pytest.approx((0.4, 0.6), abs=0.01)


def test_hsv_shifts_a_channel_half_the_time():
    drawn = views(plain(100, 1, 1), [{"hsv": {"hue": 0, "saturation": 0}}], count=300)
    shifts = np.array([int(view.render().max()) - 100 for view in drawn])
    assert 25 < np.abs(shifts).max() <= 30
    assert stats.binomtest(int((shifts == 0).sum()), 300, 0.5).pvalue > 1e-3


def test_grayscale_is_pillows():
    expected = Image.fromarray(photo()).convert("L").convert("RGB")
    assert distance(rendered(photo(), [{"grayscale": {"p": 1}}]), expected).max() <= 1


@pytest.mark.parametrize("settings", [{}, {"threshold": 0}, {"threshold": 200}])
def test_solarize_is_pillows(settings):
    expected = ImageOps.solarize(Image.fromarray(photo()), **settings)
    assert np.array_equal(rendered(photo(), [{"solarize": {"p": 1, **settings}}]), expected)


@pytest.mark.parametrize("name", ["grayscale", "solarize"])
def test_by_default_a_fifth_of_the_samples_are_changed(name):
    pixels = plain((200, 0, 0), 1, 1)
    changed = sum((view.render() != pixels).any() for view in views(pixels, [name], count=400))
    assert stats.binomtest(int(changed), 400, 0.2).pvalue > 1e-3


@pytest.mark.parametrize(
    "name",
    [*COLOURS, "trivial_augment", "random_erase", "mixup", "cutmix"],
)
def test_with_p_0_nothing_changes(name):
    for view in views(photo(), [{name: {"p": 0}}], count=5):
        assert np.array_equal(view.render(), photo())
