import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedline.geometry.affine import IDENTITY, Affine, covered

AFFINES = st.builds(Affine, *[st.integers(-9, 9)] * 6)


def matrix(affine):
    return np.array([*affine, 0, 0, 1]).reshape(3, 3)


@given(AFFINES, AFFINES)
def test_composing_and_inverting_are_those_of_matrices(first, second):
    assert (matrix(first.then(second)) == matrix(second) @ matrix(first)).all()
    if first.a * first.e != first.b * first.d:
        assert first.then(first.inverse()) == pytest.approx(IDENTITY, abs=1e-9)


@given(AFFINES)
def test_a_hull_just_holds_the_four_corners(affine):
    corners = (matrix(affine) @ [[1, 7, 1, 7], [2, 2, 5, 5], [1, 1, 1, 1]])[:2]
    assert affine.hull((1, 2, 7, 5)) == (*corners.min(1), *corners.max(1))


def test_a_turn_is_anticlockwise_as_seen():
    assert Affine.turn(90).hull((1, 0, 1, 0)) == pytest.approx((0, -1, 0, -1))


def test_a_rectangle_covers_the_pixels_whose_centres_it_holds():
    assert covered((0.4, 0.6, 3.4, 99), (5, 9)) == (0, 1, 3, 5)
    x0, _, x1, _ = covered((-9, 0, -3, 2), (5, 9))
    assert x0 == x1


@pytest.mark.parametrize("quarters", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_window_fills_a_canvas_only_if_it_reaches_every_edge(quarters, mirrored):
    matrix = Affine.mirror(8) if mirrored else Affine()
    for _ in range(quarters):
        matrix = matrix.then(Affine(0, 1, 0, -1, 0, 8))
    assert matrix.fills((0, 0, 8, 8), (8, 8))
    assert matrix.fills((-1, -2, 9, 10), (8, 8))
    for window in ((0.1, 0, 8, 8), (0, 0.1, 8, 8), (0, 0, 7.9, 8), (0, 0, 8, 7.9), (9, 9, -1, -1)):
        assert not matrix.fills(window, (8, 8))
    assert not matrix.then(Affine.turn(1)).fills((-99, -99, 99, 99), (8, 8))
