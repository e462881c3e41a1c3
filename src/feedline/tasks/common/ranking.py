"""Figures of how well scores put the positives first. Equal scores count as one threshold."""

import numpy as np
from numpy.typing import NDArray


def roc_auc(scores: NDArray[np.floating], positive: NDArray[np.bool]) -> float | None:
    """The area under the ROC curve. There is none without both positives and negatives."""
    ours, others = scores[positive], np.sort(scores[~positive])
    if not len(ours) or not len(others):
        return None
    if np.isnan(scores).any():
        return float("nan")
    beaten = np.searchsorted(others, ours, "left") + np.searchsorted(others, ours, "right")
    return float(beaten.sum() / (2 * len(ours) * len(others)))


def average_precision(scores: NDArray[np.floating], positive: NDArray[np.bool]) -> float | None:
    """The mean of the precision at each positive's score, without interpolation."""
    ours = np.sort(scores[positive])
    if not len(ours):
        return None
    if np.isnan(scores).any():
        return float("nan")
    hits, taken = (len(each) - np.searchsorted(each, ours) for each in (ours, np.sort(scores)))
    return float(np.mean(hits / taken))
