"""Making one index of many shards' own, without a Python object for each record."""

from collections.abc import Collection, Iterable, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.sources.indexing.packed import packed_notes
from feedline.sources.layouts.shards.finding import Shard
from feedline.sources.source import Note
from feedline.storage.index import Index


def join(
    shards: Sequence[Shard],
    parts: Sequence[Index],
    facts: dict[str, Any],
    without: Collection[str] = (),
) -> Index:
    """Every column of `parts` end to end, and in `firsts` where each shard's records begin."""
    ids = blake2b(digest_size=16)
    for shard, part in zip(shards, parts, strict=True):
        ids.update(f"{shard.name}\0{len(part['offsets'])}\0".encode("utf-8", "surrogatepass"))
        ids.update(part["keys.starts"].astype("<i8").tobytes() + part["keys"].tobytes())
    firsts = np.cumsum([0, *(len(part["offsets"]) for part in parts)], dtype=np.int64)
    index = Index(facts | {"ids": ids.hexdigest()}, firsts=firsts)
    for name in parts[0].columns():
        if name in without:
            continue
        index.add(name, np.concatenate([part[name] for part in parts]))
        if (starts := f"{name}.starts") in parts[0]:
            lengths = [np.zeros(1, np.int64), *(np.diff(part[starts]) for part in parts)]
            index.add(starts, np.concatenate(lengths).cumsum())
    if "labels" in index:
        labels = index["labels"]
        index.facts["labels in use"] = np.flatnonzero(np.bincount(labels[labels >= 0])).tolist()
    return index


def select(part: Index, mask: NDArray[np.bool], notes: Iterable[Note] = ()) -> Index:
    """The records of a shard where `mask` is true, with more `notes`."""
    chosen = Index(part.facts, notes=[*part.strings("notes"), *packed_notes(notes)])
    for name in part.columns():
        if name == "notes":
            continue
        if (starts := f"{name}.starts") in part:
            lengths = np.diff(part[starts])
            chosen.add(name, part[name][np.repeat(mask, lengths)])
            chosen.add(starts, np.append(0, lengths[mask].cumsum()))
        else:
            chosen.add(name, part[name][mask])
    return chosen


def renumber(
    part: Index, column: str, own: Sequence[str], names: Sequence[str] | dict[str, int]
) -> None:
    """From numbers into the shard's `own` names to those into `names`. -1 stays.

    For thousands of shards, give `names` as a dict from each to its number.
    """
    numbers = names if isinstance(names, dict) else {name: n for n, name in enumerate(names)}
    table = np.array([*(numbers[name] for name in own), -1], part[column].dtype)
    part.add(column, table[part[column]])
