import numpy as np
import pytest

from tests.transforms.canvas import plain, views


@pytest.mark.parametrize("ratio", [0.01, 1, [0.3, 3.3], 100])
def test_one_rectangle_of_the_asked_area_is_erased(ratio):
    erase = {"random_erase": {"p": 1, "scale": 0.25, "ratio": ratio, "value": 0}}
    for view in views(plain(255, 100, 140), [erase], count=10):
        erased = (view.render() == 0).all(2)
        assert erased.sum() == erased.any(0).sum() * erased.any(1).sum()
        assert erased.mean() == pytest.approx(0.25, abs=0.012)


def test_noise_is_the_same_each_time_a_view_is_painted():
    erase = {"random_erase": {"p": 1, "scale": 1, "value": "noise"}}
    one, other = views(plain(0), [erase], count=2)
    assert np.array_equal(one.render(), one.render())
    assert not np.array_equal(one.render(), other.render())
    assert one.render().std() == pytest.approx(256 / 12**0.5, abs=3)
