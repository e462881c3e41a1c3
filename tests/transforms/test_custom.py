import random

import numpy as np
import pytest
import torch

import feedline as fl
from tests.loader.tiny_plans import loader_of, write_photos
from tests.transforms.canvas import photo, plain, rendered, views


def top_left(record, rng, side, invert=False):
    record.image = record.image[:side, :side]
    record.image = 255 - record.image if invert else record.image
    return record


def random_colour(record, rng):
    record.image[0, 0] = random.randrange(256), np.random.randint(256), torch.randint(256, ())  # noqa: NPY002
    record.image[0, 1] = rng.integers(256), fl.sample_seed() % 256, 0
    return record


def forgetful(record, rng):
    record.image //= 2


def to_floats(record, rng):
    record.image = record.image / 255
    return record


def test_it_gets_the_pixels_so_far_and_later_transforms_get_its_own():
    own = {f"{__name__}:top_left": {"side": 20, "invert": "no"}}
    result = rendered(photo(), [{"flip": {"p": 1}}, own, {"flip": {"p": 1}}], (20, 20))
    assert np.array_equal(result, photo()[:20, -20:])


def test_its_result_is_fitted_to_the_stages_size():
    result = rendered(plain(55), [{f"{__name__}:top_left": {"side": 3, "invert": True}}], (8, 9))
    assert np.array_equal(result, plain(200, 8, 9))


def test_every_generator_follows_the_samples_key():
    pixels = plain(0, 1, 2)
    first, again = (
        np.array(
            [v.render().ravel() for v in views(pixels, [f"{__name__}:random_colour"], count=9)]
        )
        for _ in range(2)
    )
    assert np.array_equal(first, again)
    assert first[:, :5].std(0).min() > 20
    assert not pixels.any()


@pytest.mark.parametrize(
    ("name", "message"),
    [("forgetful", "must return the record, but it returned NoneType"), ("to_floats", "float64")],
)
def test_a_wrong_result_is_explained(name, message):
    with pytest.raises(fl.FeedlineError, match=message):
        rendered(photo(), [f"{__name__}:{name}"])


def relabel(record, rng, label):
    record.label = label
    return record


def test_it_may_give_the_record_another_of_the_classes(tmp_path):
    stage = {"epochs": 1, "transforms": {f"{__name__}:relabel": {"label": 1}}}
    assert loader_of(write_photos(tmp_path, a=1, b=1), stage).batch(0).labels.tolist() == [1] * 4


@pytest.mark.parametrize("mixing", [[], ["mixup"]])
@pytest.mark.parametrize("label", [2, -1, 0.5, "b"])
def test_a_label_that_is_no_class_is_explained(tmp_path, label, mixing):
    stage = {"epochs": 1, "transforms": [{f"{__name__}:relabel": {"label": label}}, *mixing]}
    with pytest.raises(
        fl.FeedlineError, match=rf"transform of yours, .*0\.jpg .*has label {label!r}"
    ):
        loader_of(write_photos(tmp_path, a=1, b=1), stage).batch(0)


def test_its_module_is_found_beside_the_plan(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [])
    (tmp_path / "beside_the_plan.py").write_text("def f(record, rng):\n    return record")
    (tmp_path / "plan.yaml").write_text(
        "task: classify\ntrain: a\nstages: {epochs: 1, transforms: ['beside_the_plan:f']}"
    )
    assert fl.Plan.load(tmp_path / "plan.yaml").stages[0].transforms == ["beside_the_plan:f"]
