"""Showing how training goes: a bar on a terminal, and plain lines of the log anywhere."""

import contextlib
import logging
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from feedline.system.terminal import console
from feedline.training.logs.meters import LossMeter, StepFacts, StepLoss

log = logging.getLogger("feedline")

_REDRAW, _LINE = 0.1, 30.0  # seconds


class Progress:
    def __init__(self) -> None:
        self._recent: deque[StepLoss] = deque(maxlen=50)
        self._steps: int | None = None
        self._epochs: int | None = None
        self._bar: Any = None
        self._shown = time.monotonic()
        self._began: tuple[float, int] | None = None  # when the first step was done, and which

    @contextlib.contextmanager
    def showing(self, steps: int | None, epochs: int | None, bar: bool) -> Iterator[None]:
        self._steps, self._epochs, self._began = steps, epochs, None
        if not (bar and console().is_terminal):
            yield
            return
        from rich import progress

        columns = (
            progress.TextColumn("{task.fields[where]}", markup=False),
            progress.BarColumn(bar_width=None),
            progress.TextColumn("{task.description}", markup=False),
        )
        # Without a thread of its own, which would compete with the step and upset forking.
        with progress.Progress(
            *columns,
            console=console(),
            auto_refresh=False,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        ) as self._bar:
            self._bar.add_task("", total=steps, where="starting")
            try:
                yield
            finally:
                self._bar = None

    def step_done(self, loss: StepLoss) -> None:
        self._recent.append(loss)
        facts, now = loss.facts, time.monotonic()
        self._began = self._began or (now, facts.step)
        if now - self._shown < (_REDRAW if self._bar else _LINE):
            return
        self._shown, meter = now, LossMeter()
        for each in self._recent:
            meter.add(each)
        text = self._describe(facts, meter.figures())
        if self._bar:
            where = self._where(facts)
            self._bar.update(
                0, completed=facts.step + 1, description=text, where=where, refresh=True
            )
        else:
            log.info("%s  step %s  %s", self._where(facts), f"{facts.step:,}", text)

    def epoch_done(self, facts: StepFacts, figures: Mapping[str, float]) -> None:
        self._shown = time.monotonic()
        log.info("%s  %s", self._where(facts), self._describe(facts, figures))

    def validated(self, figures: Mapping[str, float], is_best: bool) -> None:
        overall = {name: value for name, value in figures.items() if "/" not in name}
        log.info("  val  %s%s", format_figures(overall), "  (best)" if is_best else "")

    def _where(self, facts: StepFacts) -> str:
        of = f"/{self._epochs}" if self._epochs else ""
        return f"{facts.stage or ''} epoch {facts.epoch + 1}{of}".lstrip()

    def _describe(self, facts: StepFacts, figures: Mapping[str, float]) -> str:
        text = (
            f"loss {figures['loss']:.4f}  {figures['samples_per_second']:,.0f} images/s  "
            f"data wait {figures['data_wait']:.0%}"
        )
        if self._steps and self._began and facts.step > self._began[1]:
            pace = (time.monotonic() - self._began[0]) / (facts.step - self._began[1])
            text += f"  {timedelta(seconds=round(pace * (self._steps - facts.step - 1)))} left"
        return text


def format_figures(figures: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {format_figure(value)}" for name, value in figures.items())


def format_figure(value: float) -> str:
    """An error in a table's units may be tiny."""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.2e}" if 0 < abs(value) < 1e-3 else f"{value:.4f}"
