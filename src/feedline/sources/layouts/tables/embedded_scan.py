"""Indexing Parquet files that hold the images themselves: each by itself, and then all as one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feedline.errors import FeedlineError, listing
from feedline.sources.layouts.shards.finding import Shard
from feedline.sources.layouts.shards.joining import join, select
from feedline.sources.layouts.tables.cells import cleaned
from feedline.sources.layouts.tables.image_table import WITHOUT_IMAGE
from feedline.sources.layouts.tables.keys import Columns, Where, place_of
from feedline.sources.layouts.tables.labels import LABELS
from feedline.sources.layouts.tables.parquet_rows import declared_classes, text_rows
from feedline.sources.layouts.tables.selection import Assignments, Selection
from feedline.sources.source import Kind, Note
from feedline.storage.index import Index
from feedline.storage.parquet import PACKED, open_parquet
from feedline.storage.string_column import StringColumn

_PLACES = ("offsets", "sizes", "row groups", "first rows")


class Reading(NamedTuple):
    """What is kept of each file."""

    leaf: str  #: the column of the images' bytes
    names: tuple[str, ...]  #: the other columns


def scan_shard(reading: Reading, shard: Shard) -> Index:
    """Of every row: where its image is, and its cells."""
    with open_parquet(shard.address) as parquet:
        groups, own = range(parquet.metadata.num_row_groups), cleaned(parquet.schema.names)
        places = [place_of(name, own, shard.address) for name in reading.names]
        if reading.leaf not in parquet.leaves:
            raise FeedlineError(
                f'{shard.address} has no column "{reading.leaf}", as the others do.'
            )
        values = np.fromiter(parquet.values(reading.leaf), np.dtype((np.int64, 3)))
        cells = [StringColumn() for _ in places]
        for row in text_rows(parquet, places, groups) if places else ():
            for column, cell in zip(cells, row, strict=True):
                column.append(cell)
        declared = {
            n: names for n, names in declared_classes(parquet).items() if n in reading.names
        }
    row_groups, offsets, sizes = values.T
    if shard.place.packing:  # a compressed member of an archive has no ranges
        offsets = np.full_like(offsets, PACKED)
    first_rows = np.searchsorted(row_groups, row_groups)
    columns = (offsets, *(each.astype(np.uint32) for each in (sizes, row_groups, first_rows)))
    return Index(
        {"declared": declared},
        **dict(zip(_PLACES, columns, strict=True)),
        **{f"cells {number}": column for number, column in enumerate(cells)},
    )


class Merging(NamedTuple):
    """Which rows make the source, and what their cells mean. Without `columns.label`, nothing."""

    kind: Kind
    columns: Columns
    where: Where
    split: str | None
    known: Sequence[str]


def combine(reading: Reading, merging: Merging, shards: list[Shard], parts: list[Index]) -> Index:
    """Where no row has a label, as in a test split, all are taken without."""
    (kind, columns, where, split, known), names = merging, reading.names
    title = shards[0].address + (" and the other files" if shards[1:] else "")
    selection = Selection(names, title, columns, where, split)
    assigned, places = Assignments(names, title, columns), [*map(names.index, columns.label)]
    labels = places and LABELS[kind](columns.label, columns.separator, parts[0].facts["declared"])
    chosen, splits, is_any_taken = [], set(), False
    for shard, part in zip(shards, parts, strict=True):
        keep, notes = np.zeros(len(part["sizes"]), np.bool), []
        texts = [part.strings(f"cells {number}") for number in range(len(names))]
        for row, (size, *cells) in enumerate(zip(part["sizes"].tolist(), *texts, strict=True)):
            if selection.places and not selection.takes(cells):
                continue
            is_any_taken = True
            try:
                if not size:
                    notes.append(Note(WITHOUT_IMAGE, shard.address, None, f"row {row}"))
                elif labels and not labels.add([cells[place] for place in places]):
                    notes.append(Note(labels.lacking, shard.address, None, f"row {row}"))
                else:
                    keep[row] = True
                    splits.add(selection.split_of(cells))
                    assigned.add(cells, f"{shard.name}/{row}")
            except FeedlineError as error:
                raise FeedlineError(f"{shard.address}, row {row}: {error}") from None
        own = Index(
            {}, notes=[], keys=[*map(str, range(len(keep)))], **{n: part[n] for n in _PLACES}
        )
        chosen.append(select(own, keep, notes + selection.notes() * (part is parts[-1])))
    if not is_any_taken:
        raise selection.nothing_taken()
    if not (count := sum(len(part["sizes"]) for part in chosen)):
        if not labels:
            raise FeedlineError(f'{title}: no row has an image in the column "{reading.leaf}".')
        bare = merging._replace(columns=columns._replace(label=()))
        index = combine(reading, bare, shards, parts)
        index.facts["no labels"] = f'no row has a label in the column "{listing(columns.label)}".'
        return index
    records = np.arange(count, dtype=np.int32)
    classes, arrays = labels.pack(records, known) if labels else ([], {})
    index = join(shards, chosen, {"classes": classes, "splits": sorted(splits - {""})})
    for name, array in {**arrays, **assigned.pack(records)}.items():
        index.add(name, array)
    index.facts["leaf"] = reading.leaf
    index.facts["packed bytes"] = int(index["sizes"][index["offsets"] == PACKED].sum())
    return index
