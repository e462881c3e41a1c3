"""A run's `report.html`: one file, without scripts, that needs nothing else."""

import logging
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from time import monotonic, strftime

from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.opening.log import leak_message
from feedline.report import curves, galleries
from feedline.report.history import History
from feedline.report.markup import Html, tag
from feedline.report.results import bar, results
from feedline.report.run_files import REPORT
from feedline.report.style import STYLE
from feedline.system.atomic import replacing

log = logging.getLogger("feedline")

TIME_SHARE = 0.01  #: the most of a run's time that goes into keeping the page current


class Report:
    """`builder` makes the training batches, if the data comes from a plan."""

    def __init__(self, folder: Path, builder: PlanBatchBuilder | None) -> None:
        self._folder, self._builder = folder, builder
        self._due = 0.0
        self._pictures: dict[str, Html | None] = {}  # the latest of each gallery
        self._has_failed, self._reads_data = False, True

    def update(self, final: bool) -> None:
        """Bring the page up to date. Called after each checkpoint, and once when training stops."""
        started = monotonic()
        if final or started >= self._due:
            self._attempt(lambda: self._write(final))
            self._due = started + (monotonic() - started) / TIME_SHARE
            self._reads_data = True

    def make_due(self, reads_data: bool) -> None:
        """The next `update` will write, whatever it costs: if need be, without new pictures."""
        self._due, self._reads_data = 0.0, reads_data

    def _attempt(self, work: Callable[[], Html | None]) -> Html | None:
        """No picture is worth the end of a run, nor the rest of the page."""
        try:
            return work()
        except Exception as error:
            if not self._has_failed:
                log.warning("%s is incomplete: %s: %s", REPORT, type(error).__name__, error)
            self._has_failed = True
            return None

    def _write(self, final: bool) -> None:
        builder, history, name = self._builder, History(self._folder), self._folder.resolve().name
        done = history.train[-1]["step"] + 1 if history.train else 0
        steps = builder.stream.timeline.steps if builder else None
        sources = [subset.name for subset in builder.data.val] if builder else []
        head = (
            tag("meta", charset="utf-8"),
            tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
            tag("link", rel="icon", href="data:,"),  # or a browser asks the server for one
            tag("title", f"{name} · feedline"),
            tag("style", Html(STYLE)),
        )
        status = tag("p.note", self._status(history, done, steps, final))
        body = (
            tag("header", tag("h1", name), status, bar(done / steps if steps else final)),
            self._attempt(lambda: self._leak),
            curves.headlines(history, builder.plan.monitor if builder else None),
            curves.curves(history, max(done, steps or 1), sources) if done else None,
            self._attempt(lambda: results(history.details)),
            self._from_data(
                "mistakes", lambda builder: galleries.mistakes(builder, history.details)
            ),
            self._pictures.get("samples") or self._from_data("samples", galleries.stage_samples),
            curves.spikes(history, self._folder, builder),
        )
        page = tag("html", tag("head", head), tag("body", body), lang="en")
        with replacing(self._folder / REPORT) as stream:
            stream.write(f"<!doctype html>\n{page}\n".encode(errors="replace"))

    def _status(self, history: History, done: int, steps: int | None, final: bool) -> str:
        facts: list[str | None] = []
        if builder := self._builder:
            facts += [builder.plan.task, builder.plan.model.name if builder.plan.model else None]
        progress = f"{done:,} steps" if steps in (None, done) else f"{done:,} of {steps:,} steps"
        if final:
            facts.append(f"{'stopped' if done < (steps or 0) else 'finished'} after {progress}")
        else:
            stage = history.train[-1]["stage"] if history.train else None
            facts += [f"{progress} so far", stage and f"in stage {stage}"]
        return " · ".join(filter(None, [*facts, strftime("written %Y-%m-%d %H:%M %Z")]))

    @cached_property
    def _leak(self) -> Html | None:
        message = self._builder and leak_message(self._builder.data)
        return tag("p.warning", message, role="alert") if message else None

    def _from_data(self, name: str, draw: Callable[[PlanBatchBuilder], Html]) -> Html | None:
        if (builder := self._builder) and self._reads_data:
            self._pictures[name] = self._attempt(lambda: draw(builder))
        return self._pictures.get(name)
