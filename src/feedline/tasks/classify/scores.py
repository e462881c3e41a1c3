"""A classifier's validation figures, from what it said of each sample."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from feedline.tasks.common.ranking import roc_auc
from feedline.tasks.common.scored import MISTAKES
from feedline.training.task import Summary


class Answers(NamedTuple):
    """For each sample."""

    labels: NDArray[np.int64]
    guesses: NDArray[np.int64]
    in_top5: NDArray[np.bool]
    confidences: NDArray[np.float32]  #: in the guess
    ids: NDArray[np.str_]


def answers(logits: Tensor, labels: Tensor, ids: Sequence[str] | None) -> Answers:
    """Samples whose label is not a class, as with `ignore_index`, are left out."""
    logits, labels = logits.float().cpu(), labels.cpu().long()
    confidences, guesses = logits.softmax(1).max(1)
    top5 = (logits.topk(min(5, logits.shape[1])).indices == labels[:, None]).any(1)
    columns = (labels.numpy(), guesses.numpy(), top5.numpy(), confidences.numpy())
    keep = ((labels >= 0) & (labels < logits.shape[1])).numpy()
    return Answers(*(column[keep] for column in (*columns, np.array(ids or [""] * len(labels)))))


def class_auc(scores: NDArray[np.float32], labels: NDArray[np.int64]) -> dict[str, float]:
    """Of the second of two classes, or else the mean of each class that occurs against the rest."""
    numbers = [1] if scores.shape[1] == 2 else np.unique(labels)
    areas = [area for n in numbers if (area := roc_auc(scores[:, n], labels == n)) is not None]
    return {"auc": float(np.mean(areas))} if areas else {}


def class_scores(batches: Sequence[Answers], classes: Sequence[str]) -> Summary:
    """Balanced accuracy is over the classes that occur; macro F1 also over those guessed."""
    labels, guesses, in_top5, confidences, ids = map(np.concatenate, zip(*batches, strict=True))
    if not len(labels):
        return Summary({}, {})
    count = max(len(classes), int(labels.max()) + 1, int(guesses.max()) + 1)
    names = [*classes, *map(str, range(len(classes), count))]
    right = labels == guesses
    hits, actual, guessed = (
        np.bincount(v, minlength=count) for v in (labels[right], labels, guesses)
    )
    recall, precision = hits / np.maximum(actual, 1), hits / np.maximum(guessed, 1)
    f1 = 2 * hits / np.maximum(actual + guessed, 1)
    figures = {
        "accuracy": right.mean(),
        "top5": in_top5.mean(),
        "balanced_accuracy": recall[actual > 0].mean(),
        "macro_f1": f1[actual + guessed > 0].mean(),
    }
    pairs, times = np.unique(np.stack([labels, guesses], 1), axis=0, return_counts=True)
    worst = [at for at in np.lexsort((ids, -confidences)) if not right[at]][:MISTAKES]
    details: dict[str, Any] = {
        "classes": {
            name: {"samples": int(n), "precision": float(p), "recall": float(r), "f1": float(f)}
            for name, n, p, r, f in zip(names, actual, precision, recall, f1, strict=True)
        },
        "confusion": np.column_stack([pairs, times]).tolist(),  # rows of (label, guess, samples)
        "mistakes": [
            {"id": str(ids[at]), "label": names[labels[at]], "guess": names[guesses[at]],
             "confidence": float(confidences[at])}
            for at in worst
        ],
    }  # fmt: skip
    return Summary({name: float(value) for name, value in figures.items()}, details)
