import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from feedline.geometry.affine import Affine
from feedline.targets.instances import Instances, moved


@given(st.tuples(*[st.floats(-3, 3)] * 6))
def test_a_box_becomes_the_clipped_hull_of_its_corners(entries):
    corners = np.array([[x, y, 1] for x in (2, 9) for y in (3, 5)]) @ np.reshape(entries, (2, 3)).T
    expected = np.r_[corners.min(0), corners.max(0)].clip(0, [12, 8, 12, 8])
    found = moved(np.float32([[2, 3, 9, 5]]), Affine(*entries), (8, 12))
    np.testing.assert_allclose(found, [expected], atol=1e-5)


def test_a_box_that_left_the_canvas_does_not_come_back():
    boxes = Instances(np.float32([[1, 1, 4, 4], [6, 1, 9, 4]]), np.array([0, 1]))
    after = boxes.then(Affine.shift(-5, 0), (10, 10)).then(Affine.turn(-20), (10, 10))
    assert after.labels.tolist() == [1]
