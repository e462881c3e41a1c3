"""What a run has logged so far."""

import heapq
import json
from collections import deque
from collections.abc import Iterator
from math import inf
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from feedline.report.run_files import METRICS, VALIDATION

Line = dict[str, Any]

#: What a line of validation has besides its figures.
NOT_FIGURES = ("kind", "step", "epoch", "stage", "samples", "skipped")


class Spike(NamedTuple):
    step: int
    loss: float
    usual: float  #: the median loss of the lines just before


class History:
    def __init__(self, folder: Path) -> None:
        lines = [json.loads(line) for line in _read(folder / METRICS).splitlines()]
        self.train: list[Line] = [line for line in lines if line["kind"] == "train"]
        self.val: list[Line] = [line for line in lines if line["kind"] == "val"]
        #: The task's details of the latest validation.
        self.details: dict[str, Any] = json.loads(_read(folder / VALIDATION) or "{}")

    def figures(self) -> list[str]:
        """The names of the validation figures over all sources, apart from losses."""
        names = dict(self.val[-1]) if self.val else {}
        if len(self.details.get("classes", ())) in range(1, 6):
            names.pop("top5", None)  # it cannot be missed
        return [
            name
            for name in names
            if name not in NOT_FIGURES and "/" not in name and name.split("_")[0] != "loss"
        ]

    def stages(self) -> list[tuple[int, str]]:
        """The first step and the name of each stage that has begun."""
        starts: list[tuple[int, str]] = []
        first_step = 0
        for line in self.train:
            if line["stage"] is not None and (not starts or starts[-1][1] != line["stage"]):
                starts.append((first_step, line["stage"]))
            first_step = line["step"] + 1
        return starts

    def spikes(self, most: int) -> list[Spike]:
        """The steps whose loss lay furthest above what was usual in their stage at the time."""
        above = (spike for spike in self._worst_steps() if spike.loss > spike.usual)
        return heapq.nlargest(most, above, key=lambda spike: spike.loss - spike.usual)

    def _worst_steps(self) -> Iterator[Spike]:
        recent: deque[float] = deque(maxlen=5)
        for before, line in zip(self.train, self.train[1:], strict=False):
            if before["stage"] != line["stage"]:
                recent.clear()
            elif before["loss"] is not None:
                recent.append(before["loss"])
            if (usual := median(recent) if recent else line["loss"]) is not None:
                loss = line["worst_loss"]
                yield Spike(line["worst_step"], inf if loss is None else loss, usual)


def points(lines: list[Line], figure: str) -> list[tuple[float, float]]:
    """The figure, where it is finite, by the number of steps that had been trained."""
    return [(line["step"] + 1, line[figure]) for line in lines if line.get(figure) is not None]


def _read(file: Path) -> str:
    return file.read_text("utf-8") if file.exists() else ""
