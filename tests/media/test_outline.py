import numpy as np
import pytest
from pycocotools import mask as coco

from feedline.media import outline
from feedline.media.object_masks import paste
from feedline.media.outline import Outline, runs_in_text


@pytest.mark.parametrize("compiled", [True, False])
def test_any_polygons_cover_the_pixels_that_pycocotools_gives_them(monkeypatch, compiled):
    """They cross themselves, leave the picture, repeat corners, and have them on every tie."""
    if compiled and not outline.compiled:
        pytest.skip("the extension was not built")
    monkeypatch.setattr(outline, "compiled", outline.compiled if compiled else None)
    rng = np.random.default_rng(0)
    for _ in range(3000 if compiled else 300):
        size = tuple(rng.integers(1, 40, 2).tolist())
        grid, reach = rng.choice([0.1, 0.5, 1, 7, 1e-6]), rng.choice([2, 10, 60])
        rings = [
            (rng.uniform(0, 25) + rng.uniform(-reach, reach, (rng.integers(3, 9), 2)))
            // grid
            * grid
            for _ in range(rng.integers(1, 3))
        ]
        polygons = [ring.ravel().tolist() for ring in rings]
        expected = coco.merge(coco.frPyObjects(polygons, *size))
        cutout = Outline(rings).cutout(size)
        [found] = paste([cutout], np.zeros((1, *size), bool))
        assert coco.encode(np.asfortranarray(found, np.uint8)) == expected
        if cutout:
            left, top, right, bottom = cutout.rect
            assert coco.toBbox(expected).tolist() == [left, top, right - left, bottom - top]


def test_long_runs_are_read_from_text():
    runs = [0, 5, 2**25, 1, 3, 2**20, 15, 16, 31, 32]
    size = [1, sum(runs)]
    text = coco.frPyObjects({"size": size, "counts": runs}, *size)["counts"].decode()
    assert runs_in_text(text).tolist() == runs


@pytest.mark.parametrize("text", ["1 2", "12é", "1~", "oooooooo1"])
def test_other_text_is_no_run_length_code(text):
    with pytest.raises(ValueError, match="not a run-length code"):
        runs_in_text(text)
