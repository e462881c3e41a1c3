"""The parts of the page that follow a run through time."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from math import isfinite
from pathlib import Path

from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.report.charts import Points, chart, steps_axis
from feedline.report.history import History, Spike, points
from feedline.report.markup import Html, section, tag
from feedline.report.run_files import PLAN
from feedline.report.sheet import SAMPLES
from feedline.report.wording import is_best_low, is_share, title_of, written

SPIKES = 5
HEADLINES = 3  #: validation figures, beside the losses


def headlines(history: History, monitor: str | None) -> Html:
    def tile(title: str, figure: str, value: float | None, remark: str) -> Html:
        return tag(
            "div.panel", tag("h3", title), tag("b", written(figure, value)), tag("small", remark)
        )

    def validation(figure: str) -> Html:
        word, pick = ("lowest", min) if is_best_low(figure) else ("highest", max)
        steps, value = pick(points(history.val, figure), key=lambda p: p[1], default=(0, None))
        remark = f"{word} {written(figure, value)}, after {steps:,} steps"
        if steps > history.val[-1]["step"]:
            remark = f"the run's {word}"
        title = "Validation loss" if figure == "loss" else title_of(figure)
        return tile(title, figure, history.val[-1].get(figure), remark)

    figures = sorted(history.figures(), key=lambda name: name != monitor)[:HEADLINES]
    tiles = [validation(figure) for figure in [*figures, "loss"] if history.val]
    if history.train:
        last = history.train[-1]
        rate = written("samples_per_second", last["samples_per_second"])
        tiles.append(tile("Training loss", "loss", last["loss"], f"at {rate} samples per second"))
    return tag("div.tiles", tiles)


def curves(history: History, steps: int, sources: Sequence[str]) -> Html:
    """`sources` are the names of the validation sources."""
    across, marks, train, val = steps_axis(steps), history.stages(), history.train, history.val

    def plot(figure: str, lines: Mapping[str, Points], from_zero: bool = False) -> Html:
        share = is_share(figure)
        return chart(title_of(figure), lines, across, share=share, from_zero=from_zero, marks=marks)

    def learning() -> Iterator[Html]:
        yield plot("loss", {"training": points(train, "loss"), "validation": points(val, "loss")})
        terms = dict.fromkeys(name for line in train for name in line if name.startswith("loss_"))
        yield plot("training_loss_by_term", {name[5:]: points(train, name) for name in terms})
        for figure in history.figures():
            each = {source: points(val, f"{source}/{figure}") for source in sources}
            yield plot(figure, {"all sources": points(val, figure), **each})

    pace = [
        plot(figure, {figure: points(train, figure)}, from_zero=True)
        for figure in ("lr", "samples_per_second", "data_wait")
    ]
    note = "By step." + " A dashed line is the start of a stage." * (len(marks) > 1)
    return Html(
        section("Learning", tag("div.charts", learning()), note=note)
        + section("Rate and speed", tag("div.charts", pace))
    )


def spikes(history: History, folder: Path, builder: PlanBatchBuilder | None) -> Html:
    def row(spike: Spike) -> Html:
        loss = written("loss", spike.loss) if isfinite(spike.loss) else "not finite"
        usual = written("loss", spike.usual)
        what = tag("span", tag("b", f"Step {spike.step:,}"), f": loss {loss}, usually {usual}")
        command = tag("code", _command(folder, builder, spike.step)) if builder else None
        return tag("div.spike", what, command)

    rows = [row(spike) for spike in history.spikes(SPIKES)]
    note = "The steps whose loss lay furthest above that of the steps before."
    note += " Each command draws that batch." if builder else ""
    return section("Largest loss spikes", tag("div.panel", rows) if rows else None, note=note)


def _command(folder: Path, builder: PlanBatchBuilder, step: int) -> str:
    size = builder.stream.timeline.span(step).batch_size
    whole = ["--samples", str(size)] if size > SAMPLES else []
    plan = str(folder.absolute() / PLAN)
    return shlex.join(
        ["feedline", "show", plan, "--step", str(step), *whole, "--out", f"step-{step}.png"]
    )
