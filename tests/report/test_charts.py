import re

from hypothesis import given
from hypothesis import strategies as st

from feedline.report.charts import MOST_POINTS, chart, steps_axis


def places(svg):
    pairs = re.search(r'points="([^"]*)"', svg)[1].split()
    return [tuple(map(float, pair.split(","))) for pair in pairs]


def test_points_and_stages_lie_where_the_axes_say():
    svg = chart(
        "t", {"a": [(0, 0), (25, 4), (100, 1)]}, steps_axis(100), marks=[(0, "a"), (80, "b")]
    )
    assert places(svg) == [(0, 100), (25, 0), (100, 75)]
    assert re.findall(r'<line x1="([\d.]+)%"[^>]*"mark"', svg) == ["80.00"]
    assert re.search(r'y="0.00%"[^>]*>4<', svg)


def test_a_long_run_is_thinned():
    svg = chart("t", {"a": [(step, 1 / step) for step in range(1, 50_000)]}, steps_axis(50_000))
    assert len(places(svg)) == MOST_POINTS
    assert "log scale" in svg


@given(
    st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1, max_size=5),
    st.integers(5, 10**9),
    st.booleans(),
)
def test_any_values_stay_inside_the_plot(values, steps, from_zero):
    svg = chart("t", {"a": list(enumerate(values))}, steps_axis(steps), from_zero=from_zero)
    assert all(0 <= number <= 100 for place in places(svg) for number in place)
    assert 3 <= svg.count("<text") <= 14
