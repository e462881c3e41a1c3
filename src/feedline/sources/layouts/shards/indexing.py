"""A stored index for each shard, so that adding one costs one, and one more that merges them."""

import random
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from feedline.order.hashing import key_of
from feedline.sources.layouts.shards.exchange import Exchange, rank_exchange
from feedline.sources.layouts.shards.finding import Shard
from feedline.storage.concurrency import concurrently, on_threads
from feedline.storage.index import Index, found_index, kept_index
from feedline.storage.place import is_settled
from feedline.storage.urls import is_url
from feedline.system.progress import progress_bar
from feedline.system.ranks import rank_and_world_size

Scan = Callable[[Shard], Index]
Combine = Callable[[list[Shard], list[Index]], Index]

THREADS = 16  # each holds a few blocks of its shard


def merged_index(
    shards: list[Shard],
    settings: Sequence[object],
    scan: Scan,
    combine: Combine,
    identity: Sequence[object],
) -> Index:
    """`combine` of each shard's `scan`, with the shards' names and places."""
    stamp = key_of(*(f"{shard.name}\0{_stamp(shard)}" for shard in shards))
    identity = ("shards", *settings, *identity)
    if index := found_index(identity, partial(_has_stamp, stamp)):
        return index
    keep = all(is_settled(shard.modified) for shard in shards)
    # Before the merged index's lock is taken, so that other ranks work and do not just wait.
    parts = _shard_indexes(shards, settings, scan)

    def make() -> tuple[Index, bool]:
        index = combine(shards, parts)
        index.facts["stamp"] = stamp
        _add_shards(index, shards)
        return index, keep

    return kept_index(identity, make, partial(_has_stamp, stamp))


def _shard_indexes(shards: list[Shard], settings: Sequence[object], scan: Scan) -> list[Index]:
    """Each rank goes through all of them in an order of its own, and scans those nobody has begun.

    So the work divides itself among the ranks that are there, whichever those are.
    """
    rank, world_size = rank_and_world_size()
    order = list(range(len(shards)))
    if world_size > 1:
        random.Random(rank).shuffle(order)
    many = on_threads if is_url(shards[0].address) else concurrently
    parts: dict[int, Index] = {}
    with rank_exchange() as exchange, progress_bar("Indexing shards", len(shards)) as advance:
        for patient in (False, True):
            left = [number for number in order if number not in parts]
            work = partial(_shard_index, settings, scan, exchange, patient)
            found = many(work, (shards[number] for number in left), THREADS)
            for number, part in zip(left, found, strict=True):
                if part:
                    parts[number] = part
                    if len(parts) % (step := len(shards) // 500 + 1) == 0:
                        advance(step)
    return [parts[number] for number in range(len(shards))]


def _shard_index(
    settings: Sequence[object], scan: Scan, exchange: Exchange | None, patient: bool, shard: Shard
) -> Index | None:
    """None, unless `patient`, for one that another rank has claimed."""
    identity, stamp = ("shard", *settings, shard.address), _stamp(shard)
    is_current, key = partial(_has_stamp, stamp), f"{key_of(*map(str, identity), stamp):016x}"

    def kept(get: Callable[[], Index | None]) -> Index:
        def make() -> tuple[Index, bool]:
            keep = is_settled(shard.modified)
            index = get() or scan(shard)
            index.facts["stamp"] = stamp
            return index, keep

        return kept_index(identity, make, is_current, mapped=False)

    if exchange is None:
        return kept(lambda: None)
    if index := found_index(identity, is_current, mapped=False):
        return index
    if patient:
        exchange.wait(key)
        return kept(partial(exchange.get, key))
    if not exchange.claim(key):
        return None
    try:
        index = kept(lambda: None)
    finally:
        exchange.finish(key, index)
    return index


def _add_shards(index: Index, shards: list[Shard]) -> None:
    places = [shard.place for shard in shards]
    index.add("shard.names", [shard.name for shard in shards])
    index.add("shard.addresses", [shard.address for shard in shards])
    index.add("shard.holders", ["" if s.place.file == s.address else s.place.file for s in shards])
    index.add("shard.versions", [place.version for place in places])
    ranges = [(-1 if place.packing else place.offset, place.length) for place in places]
    index.add("shard.ranges", np.array(ranges, np.int64))


def _stamp(shard: Shard) -> int:
    return shard.place.key


def _has_stamp(stamp: int, index: Index) -> bool:
    return bool(index.facts["stamp"] == stamp)
