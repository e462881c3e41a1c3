from collections import Counter

import numpy as np
from PIL import Image
from scipy import stats

from tests.transforms.canvas import distance, photo, views


def operation(view):
    if view.effects:
        change = view.effects[0].recolour
        return getattr(change, "func", change).__name__
    a, b, c, d, _, f = view.tiles[0].matrix
    moves = {"rotate": a != 1, "shear x": b, "shear y": d, "shift x": c, "shift y": f}
    return next((name for name, moved in moves.items() if moved), "identity")


def test_the_14_operations_are_equally_likely():
    counts = Counter(map(operation, views(photo(), ["trivial_augment"], count=1400)))
    assert len(counts) == 14
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_its_moves_are_pillows_and_show_grey_beyond_the_crop():
    pixels = photo(80, 160)
    crop = Image.fromarray(pixels[:, 40:120])
    for view in views(pixels, ["center_crop", "trivial_augment"], (80, 80), 60):
        if not view.effects:
            a, b, c, d, e, f = view.tiles[0].matrix.inverse()
            expected = crop.transform(
                crop.size,
                Image.Transform.AFFINE,
                (a, b, c - 40, d, e, f),
                Image.Resampling.BILINEAR,
                fillcolor=(114, 114, 114),
            )
            assert np.quantile(distance(view.render(), expected), 0.95) <= 2
