"""Outlines as columns of an index."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.media.image import MAX_PIXELS
from feedline.media.outline import Outline
from feedline.storage.index import Index

NO_OUTLINE = "objects without an outline, whose boxes are ignored"
_REACH = 4  # image sizes; drawing takes memory in proportion to an outline's length


def checked_outline(outline: Outline | None, size: tuple[int, int]) -> Outline | None:
    """Without rings that are only lines; None if that is all. A `ValueError` says what is wrong."""
    (rings, runs), (height, width) = outline or Outline(), size
    rings = [ring for ring in rings if len(ring) > 2]
    if len(runs) and height < MAX_PIXELS and (runs.min() < 0 or runs.sum() != height * width):
        raise ValueError(f"its run-length code does not cover {width} × {height} pixels")
    if any(abs(ring).max() > _REACH * max(size) for ring in rings):
        raise ValueError("its outline lies far outside the image")
    return Outline(rings, runs.astype(np.uint32)) if rings or len(runs) else None


def outline_columns(outlines: Sequence[Outline]) -> dict[str, NDArray[Any]]:
    """Each list of starts ends with the total."""
    rings = [ring for outline in outlines for ring in outline.rings]
    return {
        "rings": starts(len(outline.rings) for outline in outlines),
        "corners": starts(map(len, rings)),
        "points": np.concatenate([np.zeros((0, 2)), *rings]),  # float32 would move pixels
        "codes": starts(len(outline.runs) for outline in outlines),
        "runs": np.concatenate([outline.runs for outline in outlines]),
    }


def outline_at(index: Index, row: int, scale: ArrayLike) -> Outline:
    """With its points multiplied by `scale`, which is for x and y."""
    first, last = index["rings"][row : row + 2].tolist()
    corners = pairwise(index["corners"][first : last + 1].tolist())
    rings = [index["points"][start:end] * scale for start, end in corners]
    return Outline(rings, index["runs"][slice(*index["codes"][row : row + 2].tolist())])


def starts(lengths: Iterable[int]) -> NDArray[np.int64]:
    return np.cumsum([0, *lengths], dtype=np.int64)


def key_of_arrays(arrays: Iterable[NDArray[Any]]) -> int:
    digest = blake2b(digest_size=8)
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return int.from_bytes(digest.digest())
