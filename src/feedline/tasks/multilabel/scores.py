"""A multi-label classifier's validation figures."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from feedline.tasks.common.ranking import average_precision, roc_auc
from feedline.tasks.common.scored import MISTAKES
from feedline.tasks.common.whole_picture import Outputs
from feedline.training.task import Summary

_MEANS = {"ap": "map", "f1": "macro_f1", "auc": "auc"}


def label_scores(outputs: Outputs, classes: Sequence[str], threshold: float) -> Summary:
    """Each mean is over the classes that have that figure."""
    ids, scores, truth = outputs
    positive, guessed = truth >= 0.5, scores >= threshold
    rows: dict[str, dict[str, Any]] = {}
    for name, score, actual, guess in zip(classes, scores.T, positive.T, guessed.T, strict=True):
        hits, samples, guesses = (int(each.sum()) for each in (actual & guess, actual, guess))
        rows[name] = {
            "samples": samples,
            "precision": hits / guesses if guesses else None,
            "recall": hits / samples if samples else None,
            "auc": roc_auc(score, actual),
            "ap": average_precision(score, actual),
            "f1": 2 * hits / (samples + guesses) if samples + guesses else None,
        }
    means: dict[str, float] = {}
    by_class: dict[str, float] = {}
    for figure, mean in _MEANS.items():
        if found := {f"{figure}/{n}": r[figure] for n, r in rows.items() if r[figure] is not None}:
            means[mean] = fmean(found.values())
            by_class |= found

    wrong = positive != guessed
    errors = np.abs(scores - positive) * wrong

    def mistake(at: int) -> dict[str, Any]:
        order = [n for n in np.argsort(-errors[at], kind="stable") if wrong[at, n]]
        return {
            "id": str(ids[at]),
            "missed": {classes[n]: float(scores[at, n]) for n in order if positive[at, n]},
            "added": {classes[n]: float(scores[at, n]) for n in order if guessed[at, n]},
        }

    worst = np.argsort(-errors.max(1), kind="stable")[:MISTAKES]
    mistakes = [mistake(at) for at in worst if wrong[at].any()]
    return Summary(means | by_class, {"classes": rows, "mistakes": mistakes})
