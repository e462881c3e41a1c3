"""Draw the ratios that `benchmarks.loaders` saved."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.loaders import FFCV_JPEG, FILLING, FIRST_OFF, OFF, SECOND_JOB, WARM

PASSES = (*FILLING, FIRST_OFF, SECOND_JOB, OFF)
LIGHT, DARK = "#7aa6d6", "#1f5fa8"


def draw(results: Path, picture: Path) -> None:
    saved = json.loads(results.read_text())
    works = {work["title"].partition(":")[0]: work for work in saved["results"].values()}
    photos = saved["results"]["imagenet"]
    rows = {name.removeprefix("feedline, "): name for name in PASSES}
    passes = {label: _ratio(photos, name, "uncached") for label, name in rows.items()}
    heights = [len(passes), len(works)]
    figure = Figure(figsize=(9, 1.9 + 0.3 * sum(heights)), layout="constrained")
    panels = figure.subplot_mosaic([["passes", "ffcv"], ["off", "warm"]], height_ratios=heights)
    panels["passes"].sharex(panels["off"])
    panels["ffcv"].sharex(panels["off"])
    _bars(panels["passes"], "Crops of 500 × 375 photos,\nagainst uncached peers", passes, LIGHT)
    off = {label: _ratio(work, OFF, "uncached") for label, work in works.items()}
    _bars(panels["off"], "Cache off, later passes,\nagainst uncached peers", off, LIGHT)
    warm = {
        label: min(_ratio(work, WARM, peers) for peers in work["fastest"])
        for label, work in works.items()
    }
    _bars(panels["warm"], "Cache warm,\nagainst peers, cached or not", warm, DARK)
    panels["warm"].tick_params(labelleft=False)
    if FFCV_JPEG in photos["rounds"]:
        ffcv = {label: photos["ratios"][name][FFCV_JPEG] for label, name in rows.items()}
        _bars(panels["ffcv"], "The same against FFCV,\non its converted JPEGs", ffcv, LIGHT)
        panels["ffcv"].tick_params(labelleft=False)
    else:
        panels["ffcv"].remove()
    figure.suptitle("feedline's loading rate, as a multiple of the fastest peer's", fontsize=12)
    note = f"DALI ran on the CPU. {saved['machine']}"
    figure.supxlabel(note, fontsize=8, color="#555555")
    figure.savefig(picture, dpi=120)


def _ratio(work: Mapping[str, Any], name: str, peers: str) -> float:
    return work["ratios"][name][work["fastest"][peers]]


def _bars(axes: Axes, title: str, ratios: Mapping[str, float], colour: str) -> None:
    bars = axes.barh(list(ratios), list(ratios.values()), 0.6, color=colour)
    axes.bar_label(bars, fmt="%.1f×", padding=3)
    axes.axvline(1, color="#333333", linewidth=1, linestyle=":")
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.set_xticks([1], ["1×"])
    axes.margins(x=0.15)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.invert_yaxis()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    draw(**vars(parser.parse_args()))
