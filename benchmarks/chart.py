"""Draw the ratios that `benchmarks.loaders` saved."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.loaders import OFF, WARM


def draw(results: Path, picture: Path) -> None:
    saved = json.loads(results.read_text())
    works = list(saved["results"].values())
    labels = [work["title"].partition(":")[0] for work in works]
    figure = Figure(figsize=(8, 1.3 + 0.36 * len(works)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, name, colour in zip(panels, (OFF, WARM), ("#7aa6d6", "#1f5fa8"), strict=True):
        bars = axes.barh(labels, [work["ratios"][name] for work in works], 0.6, color=colour)
        axes.bar_label(bars, fmt="%.1f×", padding=3)
        axes.axvline(1, color="#333333", linewidth=1, linestyle=":")
        axes.set_title(name, loc="left", fontsize=10, fontweight="bold")
        axes.set_xticks([1], ["1×"])
        axes.margins(x=0.15)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    panels[0].invert_yaxis()
    figure.suptitle("Loading rate, as a multiple of the fastest peer's", fontsize=12)
    figure.supxlabel(saved["machine"], fontsize=8, color="#555555")
    figure.savefig(picture, dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    draw(**vars(parser.parse_args()))
