"""Decoding every record whole, in the loader's workers."""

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
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.recipes.recipe import Recipe, Sample
from feedline.sources.subset import SourceSubset
from feedline.storage import tree
from feedline.storage.retrying import outlasting_outages
from feedline.system.progress import progress_bar
from feedline.targets.instances import Instances
from feedline.targets.mask import Mask
from feedline.tools.check.findings import Finding
from feedline.tools.read_through import read_through

IMAGES_PER_BATCH = 32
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
            batch_size=IMAGES_PER_BATCH if isinstance(recipe, ImageRecipe) else 1,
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
    """All subsets as one dataset, whose items are the outcome of reading a record."""

    def __init__(self, subsets: Sequence[SourceSubset], recipe: Recipe) -> None:
        self._subsets, self._recipe = subsets, recipe
        self.starts = [0, *accumulate(map(len, subsets))]

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, position: int) -> Reading | Finding:
        number = bisect_right(self.starts, position) - 1
        subset, index = self._subsets[number], position - self.starts[number]
        file = subset.file(index)
        if file and not (hasattr(file, "place") or tree.stat(file)):
            return Finding("error", "missing files", "it is a link to nothing, or has gone", file)
        name = file or subset.id(index)
        try:
            with outlasting_outages(False):  # there may be thousands, and no work is at stake
                return _read(self._recipe, Sample(subset.draw(index, 0), subset, index, True), name)
        except BadRecordError as error:
            return Finding("error", "bad records", error.reason, error.file)
        except FeedlineError as error:
            return Finding("error", "records that cannot be read", str(error), name)


def _read(recipe: Recipe, sample: Sample, file: str) -> Reading:
    record = sample.record
    if not isinstance(recipe, ImageRecipe):
        return Reading(file, read_through(record), record.size, frames=len(record))
    size = record.image.shape[:2]
    digest = sha256(repr(size).encode())
    digest.update(np.ascontiguousarray(record.image).data)
    targets = recipe.targets_of(sample)
    labels = [label for target in targets.values() for label in target.classes()]
    reading = Reading(file, digest.digest(), size, labels, "label" in targets, unused=record.unused)
    if "boxes" in targets and isinstance(own := targets["boxes"], Instances):
        reading = reading._replace(box_sizes=own.boxes[:, 2:] - own.boxes[:, :2])
    if "mask" in targets and isinstance(mask := targets["mask"], Mask):
        reading = reading._replace(ignored=(int((mask.mask == Mask.fill).sum()), mask.mask.size))
    return reading
