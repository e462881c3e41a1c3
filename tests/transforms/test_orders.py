"""In any order, composed transforms paint what they would have painted one by one."""

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from feedline.geometry.affine import Affine
from feedline.geometry.picture_layer import PictureLayer
from feedline.geometry.tile import GREY, IMAGES
from feedline.geometry.view import Tint, View
from feedline.media.picture import Decoded
from feedline.transforms.erase import RandomErase
from feedline.transforms.mixing import Cutmix, Mixup
from feedline.transforms.spatial import CenterCrop, Flip, Letterbox, RandomResizedCrop, Resize
from tests.transforms.canvas import distance, photo, views


def invert(view, rng):
    return view.with_effect(Tint(lambda pixels: np.invert(pixels, out=pixels)))


def reflect(view, rng):
    """Leaves grey as it is, since padding may or may not take on a tint."""
    return view.with_effect(Tint(lambda pixels: np.subtract(2 * GREY, pixels, out=pixels)))


def turn(view, rng):
    return view.then(Affine.turn(30).centred(view.size, view.size))


def shrink(view, rng):
    return view.then(Affine.scale(0.75, 0.75).centred(view.size, view.size))


CROP, ERASE, MIXUP = CenterCrop(0.75), RandomErase(p=1, value=0), Mixup(alpha=9)
STEPS = [CROP, RandomResizedCrop((0.5, 1)), Resize(), Letterbox(), Flip(1), ERASE, MIXUP, Cutmix()]
STEPS += [reflect, turn, shrink]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(STEPS), min_size=2, max_size=4))
@example([CROP, shrink])  # what was cropped away must not come back
@example([CROP, turn, turn])
@example([invert, Letterbox()])  # the padding must not be inverted
@example([ERASE, turn])
@example([MIXUP, shrink])
def test_composing_changes_nothing_but_the_number_of_resamples(steps):
    def result(one_by_one):
        (view,) = views(photo(120, 180), [], (120, 180), partners=[photo(150, 150, seed=1)])
        view.context.size, rng = (128, 128), np.random.default_rng(0)
        for step in steps:
            view = step(view, rng)
            if one_by_one:
                layers = {IMAGES: PictureLayer(Decoded(view.render()))}
                view = View.of(view.size, layers, view.targets, view.context)
        return view.render()

    # Only edges may differ, by being sharper.
    assert np.quantile(distance(result(False), result(True)), 0.92) <= 3
