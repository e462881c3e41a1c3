"""Decoding every record whole, in the loader's workers."""

import os
from bisect import bisect_right
from collections.abc import Sequence
from hashlib import sha256
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.errors import BadRecordError, FeedlineError
from feedline.geometry.affine import Size
from feedline.loader.loader import Loader
from feedline.media.files import outlasting_outages
from feedline.sources.layouts.scenes.record import SceneRecord
from feedline.sources.layouts.videos.record import VideoRecord
from feedline.sources.record import Record
from feedline.sources.subset import SourceSubset
from feedline.system.waiting import naming
from feedline.tools.check.findings import Finding
from feedline.tools.progress import progress_bar
from feedline.tools.read_through import read_through

IMAGES_PER_BATCH = 32
PATIENCE = 6 * 3600  # seconds for one record, which may be a film


class Reading(NamedTuple):
    """What a sound record turned out to be."""

    file: str  #: or its id, if it has no file
    digest: bytes  #: of its pixels, so that other names and metadata do not hide a copy
    size: Size
    labels: Sequence[int] = ()
    box_sizes: NDArray[np.float32] | None = None  #: [n, 2], widths and heights
    frames: int | None = None


def read_all(subsets: Sequence[SourceSubset], stills: bool, workers: int | None) -> list[list[Any]]:
    """For each part, a `Reading` or a `Finding` per record."""
    records = _Records(subsets)
    found: list[Reading | Finding] = []
    with (
        Loader(
            records,
            split="val",
            batch_size=IMAGES_PER_BATCH if stills else 1,
            collate_fn=list,
            workers=workers,
            rank=0,
            world_size=1,
            timeout=PATIENCE,
        ) as loader,
        progress_bar("Reading", len(records)) as advance,
    ):
        for batch in loader:
            found += batch
            advance(len(batch))
    return [
        found[start : start + len(p)] for start, p in zip(records.starts, subsets, strict=False)
    ]


class _Records:
    """All parts as one dataset, whose items are the outcome of reading a record."""

    def __init__(self, subsets: Sequence[SourceSubset]) -> None:
        self._subsets = subsets
        self.starts = [0, *accumulate(map(len, subsets))]

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, position: int) -> Reading | Finding:
        number = bisect_right(self.starts, position) - 1
        subset, index = self._subsets[number], position - self.starts[number]
        file = subset.file(index)
        if file and not naming(os.path.exists, file):
            return Finding("error", "missing files", "it is a link to nothing, or has gone", file)
        name = file or subset.id(index)
        try:
            with outlasting_outages(False):  # there may be thousands, and no work is at stake
                return _read(subset.draw(index, 0), name)
        except BadRecordError as error:
            return Finding("error", "bad records", error.reason, error.file)
        except FeedlineError as error:
            return Finding("error", "records that cannot be read", str(error), name)


def _read(record: Record | VideoRecord | SceneRecord, file: str) -> Reading:
    if not isinstance(record, Record):
        return Reading(file, read_through(record), record.size, frames=len(record))
    size = record.image.shape[:2]
    digest = sha256(repr(size).encode())
    digest.update(np.ascontiguousarray(record.image).data)
    if record.boxes is None or record.labels is None:
        return Reading(file, digest.digest(), size, [] if record.label is None else [record.label])
    box_sizes = record.boxes[:, 2:] - record.boxes[:, :2]
    return Reading(file, digest.digest(), size, record.labels.tolist(), box_sizes)
