"""Decoding every record whole, in the loader's workers."""

import time
from bisect import bisect_right
from collections.abc import Sequence
from hashlib import sha256
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.errors import BadRecordError, FeedlineError
from feedline.geometry.affine import Size
from feedline.loader.loader import Loader
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.recipes.recipe import Recipe, Sample
from feedline.media.deep import Range, range_of
from feedline.media.image import Pixels, read_deep_values, read_image
from feedline.sources.subset import SourceSubset
from feedline.sources.user_dataset import UserDataset
from feedline.storage import tree
from feedline.storage.concurrency import concurrently
from feedline.storage.files import confirmed
from feedline.storage.retrying import outlasting_outages
from feedline.storage.state import current
from feedline.system.progress import progress_bar
from feedline.targets.instances import Instances
from feedline.targets.mask import Mask
from feedline.tools.check.findings import Finding
from feedline.tools.read_through import read_through

IMAGES_PER_RUN = 64
THREADS = 8  # of each worker, where reads wait; each holds a decoded picture
FLAT = 32  # levels; deep pixels that come out with fewer have lost nearly all that they held
PATIENCE = 6 * 3600  # seconds for one record, which may be a film


class Reading(NamedTuple):
    """What a sound record turned out to be."""

    file: str  #: or its id, if it has no file
    digest: bytes  #: of its pixels, so that other names and metadata do not hide a copy
    size: Size
    labels: Sequence[int] = ()
    is_classified: bool = False  #: whether it has one class as a whole
    box_sizes: NDArray[np.float32] | None = None  #: [n, 2], widths and heights
    frames: int | None = None
    ignored: tuple[int, int] | None = None  #: of its mask's pixels, and all of them
    unused: Sequence[str] = ()  #: keys of a dataset's item
    lost_range: Range | None = None  #: of deep pixels that come out flat
    seconds: float = 0  #: of CPU time to read and decode it


def read_all(
    subsets: Sequence[SourceSubset], recipe: Recipe, workers: int | None
) -> list[list[Any]]:
    """For each subset, a `Reading` or a `Finding` per record."""
    records = _Records(subsets, recipe)
    found: list[Reading | Finding] = []
    with (
        Loader(
            records,
            split="val",
            batch_size=1,
            collate_fn=itemgetter(0),
            workers=workers,
            rank=0,
            world_size=1,
            timeout=PATIENCE,
        ) as loader,
        progress_bar("Reading", records.starts[-1]) as advance,
    ):
        for batch in loader:
            found += batch
            advance(len(batch))
    return [
        found[start : start + len(p)] for start, p in zip(records.starts, subsets, strict=False)
    ]


class _Records:
    """All subsets as one dataset, whose items are the outcomes of reading a run of records."""

    def __init__(self, subsets: Sequence[SourceSubset], recipe: Recipe) -> None:
        self._subsets, self._recipe, self._storage = subsets, recipe, current()
        self._run = IMAGES_PER_RUN if isinstance(recipe, ImageRecipe) else 1
        self.starts = [0, *accumulate(map(len, subsets))]

    def __len__(self) -> int:
        return -(-self.starts[-1] // self._run)

    def __getitem__(self, run: int) -> list[Reading | Finding]:
        positions = range(self.starts[-1])[run * self._run :][: self._run]
        # There may be thousands of missing files, and no work is at stake.
        with self._storage.in_use(), outlasting_outages(False):
            if any(isinstance(subset.source, UserDataset) for subset in self._subsets):
                return list(map(self._outcome, positions))  # the user's code gets one thread
            return list(concurrently(self._outcome, positions, THREADS))

    def _outcome(self, position: int) -> Reading | Finding:
        number = bisect_right(self.starts, position) - 1
        subset, index = self._subsets[number], position - self.starts[number]
        file = subset.file(index)
        name = str(file or subset.id(index))

        def read(_: str) -> Reading:
            return _read(self._recipe, Sample(subset.draw(index, 0), subset, index, True), name)

        try:
            if file and tree.is_local(file) and not tree.stat(file):
                return Finding(
                    "error", "missing files", "it is a link to nothing, or has gone", file
                )
            return confirmed(read, file) if file else read(name)
        except BadRecordError as error:
            return Finding("error", "bad records", error.reason, str(error.file))
        except FeedlineError as error:
            return Finding("error", "records that cannot be read", str(error), name)


def _read(recipe: Recipe, sample: Sample, file: str) -> Reading:
    record = sample.record
    if not isinstance(recipe, ImageRecipe):
        own = getattr(record, "label", None)
        labels = [] if own is None else [int(sample.subset.class_numbers[own])]
        reading = Reading(file, read_through(record), record.size, labels, bool(labels))
        return reading._replace(frames=len(record), unused=getattr(record, "unused", ()))
    began, deep_range = time.thread_time(), sample.subset.range
    pixels = read_image(record.file, deep_range) if record.file else record.image
    size, seconds = pixels.shape[:2], time.thread_time() - began
    digest = sha256(repr(size).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    targets = recipe.targets_of(sample)
    labels = [label for target in targets.values() for label in target.classes()]
    reading = Reading(file, digest.digest(), size, labels, "label" in targets, unused=record.unused)
    reading = reading._replace(seconds=seconds, lost_range=_lost_range(record.file, pixels))
    if "boxes" in targets and isinstance(own := targets["boxes"], Instances):
        reading = reading._replace(box_sizes=own.boxes[:, 2:] - own.boxes[:, :2])
    if "mask" in targets and isinstance(mask := targets["mask"], Mask):
        reading = reading._replace(ignored=(int((mask.mask == Mask.fill).sum()), mask.mask.size))
    return reading


def _lost_range(file: str | None, pixels: Pixels) -> Range | None:
    some = pixels[::4, ::4]
    is_flat = int(some.max()) - int(some.min()) < FLAT or np.mean(some == 255) > 0.5
    values = read_deep_values(file) if file and is_flat else None
    found = None if values is None else range_of(values)
    return found if found and found[0] < found[1] else None
