"""Finding validation records among the training records, by comparing whole shards."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import numpy as np
import xxhash

from feedline.sources.layouts.shards.layout import ShardLayout
from feedline.sources.subset import SourceSubset
from feedline.storage.files import read_bytes


def leaked_records(val: Sequence[SourceSubset], train: Sequence[SourceSubset]) -> list[str]:
    """The files of the validation records that a training shard, or a copy of it, has too."""
    leaked = (file for one, other in product(val, train) for file in _leaked(one, other))
    return list(dict.fromkeys(leaked))


def _leaked(val: SourceSubset, train: SourceSubset) -> Iterator[str]:
    ours, theirs = val.source, train.source
    if not (isinstance(ours, ShardLayout) and isinstance(theirs, ShardLayout)) or ours is theirs:
        return  # a holdout shares its source, and no record
    by_address = {address: shard for shard, address in enumerate(theirs.shard_files)}
    by_contents = {mark: shard for shard, mark in enumerate(_marks(train, theirs))}
    for shard, mark in enumerate(_marks(val, ours)):
        if (twin := by_address.get(ours.shard_files[shard])) is None:
            twin = by_contents.get(mark)
            if twin is None or _first_image(ours, shard) != _first_image(theirs, twin):
                continue
        used = {theirs.ids.keys[record] for record in _kept(train, theirs.ids.records_of(twin))}
        records = _kept(val, ours.ids.records_of(shard))
        yield from (ours.file(record) for record in records if ours.ids.keys[record] in used)


def _marks(subset: SourceSubset, source: ShardLayout) -> Iterator[int]:
    """For each shard, a hash of its records' sizes and classes, which a copy has too."""
    for shard in range(len(source.shard_files)):
        records = source.ids.records_of(shard)
        rows = slice(records.start, records.stop)
        labels = b"" if source.labels is None else subset.class_numbers[source.labels[rows]].data
        yield xxhash.xxh3_64_intdigest(source.sizes[rows].tobytes() + labels)


def _first_image(source: ShardLayout, shard: int) -> bytes:
    return b"".join(read_bytes(source.file(n)) for n in source.ids.records_of(shard)[:1])


def _kept(subset: SourceSubset, records: range) -> Iterable[int]:
    if subset.kept is None:
        return records
    first, end = np.searchsorted(subset.kept, np.array([records.start, records.stop], np.int32))
    return map(int, subset.kept[first:end])
