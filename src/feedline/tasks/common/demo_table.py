"""Pictures of shapes, listed in a table."""

import csv
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from feedline.tasks.common.demo_shapes import Shapes, save, scenes

PICTURES = 600


def write_table(folder: Path, labels: Callable[[Shapes], Mapping[str, Any]]) -> None:
    """`images/`, and `labels.csv` with the columns `file` and those of `labels`."""
    rng, rows = np.random.default_rng(0), []
    for name, pixels, shapes in scenes(rng, PICTURES, dark=True, fewest=1):
        rows.append({"file": f"images/{name}.jpg", **labels(shapes)})
        save(pixels, folder / rows[-1]["file"])
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
