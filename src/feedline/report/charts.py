"""Charts in SVG. Text is placed in percent, so a chart fits any width and stays legible."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil, floor, log10
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.report.markup import Html, panel, tag

Points = Sequence[tuple[float, float]]

MOST_POINTS = 400  #: of a line; runs of neighbours are averaged to leave so many
MOST_DOTS = 30  #: a line of more points has none
SPILL = 12  #: percent of the width: a short name, which the last stage's may reach past the end
COLOURS = 8  #: in the style sheet


class Axis(NamedTuple):
    low: float
    high: float
    ticks: Sequence[float]
    share: bool = False  #: written as a percentage
    logarithmic: bool = False

    def place(self, value: float) -> float:
        """From 0 to 100."""
        scale = log10 if self.logarithmic else float
        return 100 * (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def label(self, tick: float) -> str:
        if self.share:
            return f"{100 * tick:g}%"
        for unit, letter in ((1e6, "M"), (1e3, "k")):
            if unit <= abs(tick) < 1e9:
                return f"{tick / unit:g}{letter}"
        return f"{tick:g}".replace("e-0", "e-")


SHARES = Axis(0, 1, (0, 0.25, 0.5, 0.75, 1), share=True)


def steps_axis(steps: int) -> Axis:
    return Axis(0, steps, range(0, steps + 1, ceil(_interval(steps, 5))))


def chart(
    title: str,
    lines: Mapping[str, Points],
    across: Axis,
    up: Axis | None = None,
    *,
    share: bool = False,
    from_zero: bool = False,
    marks: Sequence[tuple[int, str]] = (),
    note: str = "",
) -> Html:
    """A panel, or nothing if there are no points. `marks` are named places on `across`."""
    drawn = {name: _thinned(np.array(points, float)) for name, points in lines.items() if points}
    if not drawn:
        return Html()
    up = up or _axis(np.concatenate(list(drawn.values()))[:, 1], share, from_zero)
    styles = [f"s{number % COLOURS}" for number in range(len(drawn))]
    plot = tag(
        "svg",
        _grid(across, up),
        _marks(across, marks),
        (
            _line(each, across, up, style)
            for each, style in zip(drawn.values(), styles, strict=True)
        ),
        role="img",
        aria_label=title,
    )
    keys = [tag(f"span.{style}", name) for name, style in zip(drawn, styles, strict=True)]
    legend = tag("div.legend", keys) if len(keys) > 1 else None
    title += ", log scale" * up.logarithmic
    return panel(title, tag("div.plot", plot), legend, note=note)


def scatter(title: str, pairs: Sequence[Sequence[float | None]], note: str = "") -> Html:
    """Dots on equal axes, with the diagonal. Those with a None are left out."""
    points = np.array([pair for pair in pairs if None not in pair], float)
    if not len(points):
        return Html()
    axis = _linear_axis(points, share=False, from_zero=False)
    dots = (
        tag("circle", cx=f"{axis.place(x):.2f}%", cy=f"{100 - axis.place(y):.2f}%", r=2.5)
        for x, y in points.tolist()
    )
    diagonal = tag("line.mark", x1=0, y1="100%", x2="100%", y2=0)
    drawn = _grid(axis, axis), diagonal, tag("g.s0", dots, fill_opacity=0.6)
    return panel(title, tag("div.plot", tag("svg", drawn, role="img", aria_label=title)), note=note)


def _thinned(points: NDArray[np.float64]) -> NDArray[np.float64]:
    if len(points) <= MOST_POINTS:
        return points
    return np.array([run.mean(0) for run in np.array_split(points, MOST_POINTS)])


def _axis(values: NDArray[np.float64], share: bool, from_zero: bool) -> Axis:
    low, high = float(values.min()), float(values.max())
    if 0 < 30 * low < high and not (share or from_zero):
        first, last = floor(log10(low)), ceil(log10(high))
        ticks = [10.0**power for power in range(first, last + 1, ceil((last - first) / 5))]
        return Axis(10.0**first, 10.0**last, ticks, logarithmic=True)
    return _linear_axis(values, share, from_zero)


def _linear_axis(values: NDArray[np.float64], share: bool, from_zero: bool) -> Axis:
    low, high = float(values.min()), float(values.max())
    if from_zero or high - low <= 1e-4 * abs(high):  # a flat line needs something to compare with
        low, high = min(low, 0), max(high, 0) if low or high else 1
    interval = _interval(high - low, 4)
    numbers = range(floor(low / interval + 1e-9), ceil(high / interval - 1e-9) + 1)
    ticks = [number * interval for number in numbers]
    return Axis(ticks[0], ticks[-1], ticks, share)


def _interval(span: float, most: int) -> float:
    """A round distance between ticks that cuts `span` into at most so many parts."""
    power = 10.0 ** floor(log10(span / most))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * most >= span)


def _grid(across: Axis, up: Axis) -> Iterator[Html]:
    for tick in up.ticks:
        y = f"{100 - up.place(tick):.2f}%"
        yield tag("line.grid", x2="100%", y1=y, y2=y)
        yield tag("text", up.label(tick), x=-6, y=y, dy=4, text_anchor="end")
    for tick in across.ticks:
        x = f"{across.place(tick):.2f}%"
        yield tag("text", across.label(tick), x=x, y="100%", dy=17, text_anchor="middle")


def _marks(across: Axis, marks: Sequence[tuple[int, str]]) -> Iterator[Html]:
    """A dashed line at each, and its name above as far as there is room before the next."""
    places = [across.place(step) for step, _ in marks]
    for (_, name), start, end in zip(marks, places, [*places[1:], 100], strict=False):
        x = f"{start:.2f}%"
        if start:
            yield tag("line.mark", x1=x, x2=x, y1=-16, y2="100%")
        room = end - start + (SPILL if end == 100 else 0)
        if room >= SPILL:
            text = tag("text", name, x=4 if start else 0, y=12)
            yield tag("svg.name", text, x=x, y=-19, width=f"{room:.2f}%", height=16)


def _line(points: NDArray[np.float64], across: Axis, up: Axis, style: str) -> Html:
    placed = [(across.place(x), 100 - up.place(y)) for x, y in points.tolist()]
    line = tag("polyline", points=" ".join(f"{x:.2f},{y:.2f}" for x, y in placed))
    dots = [
        tag("circle", cx=f"{x:.2f}%", cy=f"{y:.2f}%", r=2.5)
        for x, y in (placed if len(placed) <= MOST_DOTS else ())
    ]
    stretched = tag("svg", line, viewBox="0 0 100 100", preserveAspectRatio="none")
    return tag(f"g.{style}", stretched, dots)
