"""Choosing the records that move to validation, whatever the seed."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from feedline.order.hashing import key_of


def held_out(
    ids: Iterable[str], labels: NDArray[np.integer] | None, count: int
) -> NDArray[np.bool]:
    """A mask of the `count` records whose ids hash lowest, spread over the classes by size."""
    hashes = np.fromiter((key_of("holdout", id_) for id_ in ids), np.uint64)
    if labels is None:
        labels = np.zeros(len(hashes), np.int64)
    order = np.lexsort((hashes, labels))
    sizes = np.bincount(labels)
    size = sizes[labels[order]]
    place = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[labels[order]]
    # A class's k-th record is due once a fraction (k + ½) / size is held out. Its last record
    # goes only when nothing else is left, so that the class stays in training.
    due = np.where(place == size - 1, 1 << 32, ((2 * place + 1) << 31) // size)
    mask = np.zeros(len(order), np.bool)
    mask[order[np.lexsort((hashes[order], due))[:count]]] = True
    return mask
