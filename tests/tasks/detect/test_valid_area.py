import numpy as np
import pytest

import feedline as fl
from tests.tasks.box_files import extent, plan_of, write_scenes


def unchanged(record, rng):
    return record


@pytest.mark.parametrize(
    "transforms",
    [
        ["letterbox", {"flip": {"p": 1}}],
        ["letterbox", f"{__name__}:unchanged"],
        [{"random_crop": {"scale": [0.3, 1]}}],
        ["mosaic", {"affine": {"scale": [0.3, 0.5], "degrees": 0, "shear": 0}}],
    ],
)
def test_valid_is_the_part_of_the_canvas_that_is_not_grey(tmp_path, transforms):
    with fl.Loader(plan_of([write_scenes(tmp_path)], transforms), workers=0) as loader:
        batch = loader.batch(0)
    painted = np.array([extent((image != 114).any(0).numpy()) for image in batch.images])
    np.testing.assert_allclose(batch.valid, painted, atol=1)
    assert (painted != (0, 0, 96, 96)).any()
