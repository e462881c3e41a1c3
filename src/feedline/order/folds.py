"""Dividing records into parts with the same mix of classes, whatever the seed or their order."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from feedline.order.hashing import key_of

MOST_GROUPS = 1 << 15  # are placed one by one; more are first bundled by their keys
_UNIT = 1 << 28  # weights are whole numbers, so that no sum depends on the order of its terms


def folds_of(
    ids: Iterable[str], labels: NDArray[np.integer] | None, count: int
) -> NDArray[np.intp]:
    """Each record's fold. Folds differ by at most one record, in all and in each class."""
    hashes = np.fromiter((key_of("fold", id_) for id_ in ids), np.uint64)
    order = np.argsort(hashes, kind="stable")
    if labels is not None:  # class by class, in an order that does not rest on their numbers
        _, first, classes = np.unique(labels[order], return_index=True, return_inverse=True)
        order = order[np.argsort(first[classes], kind="stable")]
    folds = np.empty(len(order), np.intp)
    folds[order] = np.arange(len(order)) % count
    return folds


def parts_of_groups(
    groups: NDArray[np.uint64], labels: NDArray[np.integer] | None, shares: Sequence[int]
) -> NDArray[np.intp]:
    """Each record's part, with every group whole. No part is empty, given enough groups.

    The groups that weigh most go first, each to the part where it adds least to the chi-square
    distance between the parts' counts, by class and in all, and their `shares`.
    """
    keys, group_of = np.unique(groups, return_inverse=True)
    if len(keys) > MOST_GROUPS:
        keys, group_of = np.unique(groups % np.uint64(MOST_GROUPS), return_inverse=True)
    # Each record counts in its class, and in a column 0 that all have.
    columns = np.zeros(len(groups), np.int64) if labels is None else labels.astype(np.int64) + 1
    width = int(columns.max()) + 1
    cells = group_of * width
    cells, sizes = np.unique(np.concatenate([cells, cells + columns]), return_counts=True)
    owners, columns = np.divmod(cells, width)
    totals = np.bincount(columns, sizes).astype(np.int64)
    weighted = sizes * np.maximum(_UNIT // totals[columns], 1)
    starts = np.searchsorted(owners, np.arange(len(keys) + 1))
    weights = np.add.reduceat(weighted * sizes, starts[:-1])

    counts, parts = np.zeros((len(shares), width), np.int64), np.empty(len(keys), np.intp)
    order, empty = np.argsort(-weights, kind="stable"), set(range(len(shares)))
    for done, group in enumerate(order.tolist()):
        own = slice(starts[group], starts[group + 1])
        costs = (2 * counts[:, columns[own]] @ weighted[own] + weights[group]) / shares
        part = min(empty) if len(keys) - done <= len(empty) else int(costs.argmin())
        counts[part, columns[own]] += sizes[own]
        parts[group] = part
        empty.discard(part)
    return parts[group_of]
