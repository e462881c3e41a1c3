"""A regressor's validation figures."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from feedline.tasks.common.scored import MISTAKES
from feedline.tasks.common.whole_picture import Outputs
from feedline.training.task import Summary

FIGURES = ("rmse", "mae", "r2")
PLOTTED_COLUMNS, PLOTTED_RECORDS = 4, 400


def value_scores(outputs: Outputs, columns: Sequence[str]) -> Summary:
    """Each figure is the mean of the columns' own. A constant column's R² is 1 if exact, or 0."""
    guesses, truth = outputs.scores.astype(np.float64), outputs.truth.astype(np.float64)
    errors, varies = np.abs(guesses - truth), np.ptp(truth, axis=0) > 0
    squares, variance = np.square(errors).mean(0), np.where(varies, truth.var(0), 1)
    r2 = np.where(varies, 1 - squares / variance, squares == 0)
    table = np.stack([np.sqrt(squares), errors.mean(0), r2], 1).tolist()
    rows = {n: dict(zip(FIGURES, row, strict=True)) for n, row in zip(columns, table, strict=True)}
    figures = {name: fmean(row[name] for row in rows.values()) for name in FIGURES}
    figures |= {f"{name}/{column}": rows[column][name] for name in FIGURES for column in rows}

    relative = errors / np.sqrt(variance)
    worst = np.argsort(-relative.max(1), kind="stable")[:MISTAKES]
    mistakes = [
        {"id": str(outputs.ids[at]), "column": columns[n], "truth": truth[at, n].item(),
         "guess": guesses[at, n].item()}
        for at, n in zip(worst, relative[worst].argmax(1), strict=True)
        if errors[at, n]
    ]  # fmt: skip
    some = np.stack([truth, guesses], -1)[:: -(-len(truth) // PLOTTED_RECORDS)]
    weakest = np.argsort(r2, kind="stable")[:PLOTTED_COLUMNS]
    pairs = {columns[n]: some[:, n].tolist() for n in weakest}
    return Summary(figures, {"columns": rows, "pairs": pairs, "mistakes": mistakes})
