import numpy as np
import pytest

import feedline as fl
from feedline.targets.values import Labels, Values
from tests.tasks.value_sets import first_batch, plan_of


@pytest.mark.parametrize("mix", [{"mixup": {"alpha": 2}}, "cutmix"])
def test_mixed_targets_follow_the_pixels(mix):
    batch = first_batch(plan_of("regress", ["resize", mix], batch_size=16))
    red = batch.images[:, 0].float().mean((1, 2))
    np.testing.assert_allclose((batch.targets[:, 0] - 50_000) / 100, red, atol=0.51)
    assert (batch.targets[:, 0] % 100 > 1).any()


def test_a_blend_of_sources_with_other_classes_has_them_all():
    blend = Labels(np.float32([1])).blended(Labels(np.float32([0, 1])), 0.25)
    assert Labels.collate([blend], 3, mixed=True)["targets"].tolist() == [[0.75, 0.25, 0]]


def test_negative_values_are_renumbered_as_they_are():
    assert Values(np.float32([-3, 5, -1])).renumbered(np.array([1, -1, 0])).targets.tolist() == [
        -1,
        -3,
    ]


@pytest.mark.parametrize(
    ("kind", "given"),
    [(Values, np.nan), (Values, None), (Values, [[1]]), (Values, "tall"), (Labels, [0, 2])],
)
def test_what_is_no_row_of_such_numbers_is_refused(kind, given):
    with pytest.raises(ValueError, match=r"it has|could not convert"):
        kind.parse(given)


def test_a_row_of_another_length_is_refused():
    with pytest.raises(fl.FeedlineError, match='1 "targets", but its dataset has 3'):
        Labels.parse([1]).renumbered(np.arange(3))
    with pytest.raises(fl.FeedlineError, match="1 of the model's 2 columns"):
        Values.collate([Values.parse(4)], 2, mixed=False)
