"""The layouts of Parquet files that hold the images themselves, as Hugging Face's do."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from feedline.errors import FeedlineError, ReadError
from feedline.sources.files.memory import remembered
from feedline.sources.indexing.captions import WithCaptions
from feedline.sources.layouts.shards.finding import Shard, find_shards
from feedline.sources.layouts.shards.indexing import merged_index
from feedline.sources.layouts.shards.layout import ShardLayout
from feedline.sources.layouts.tables.captions import caption_places
from feedline.sources.layouts.tables.embedded_columns import FileStart
from feedline.sources.layouts.tables.embedded_scan import Merging, Reading, combine, scan_shard
from feedline.sources.layouts.tables.keys import Columns, parse_where
from feedline.sources.layouts.tables.records import Assigned, WithClasses, WithValues
from feedline.sources.layouts.tables.roles import (
    DoubtError,
)
from feedline.sources.layouts.tables.survey import Survey, needed_columns, needed_roles
from feedline.sources.layouts.tables.table import PARQUET_SUFFIXES
from feedline.sources.source import Kind
from feedline.storage.index import Index
from feedline.storage.parquet import PACKED, RowGroup
from feedline.storage.place import Place, PlacedFile
from feedline.storage.state import current

log = logging.getLogger("feedline")

_start = remembered(FileStart)


@remembered
def _shards(path: Path, split: str | None) -> list[Shard]:
    return find_shards(path, split, PARQUET_SUFFIXES)


class _Embedded(Assigned, ShardLayout):
    format = "parquet"
    looks_like = "Parquet files with a column of images, as a folder or a pattern"
    suffixes = PARQUET_SUFFIXES
    options = ("columns", "where")

    def __init__(
        self,
        path: Path,
        split: str | None,
        columns: Any = None,
        where: Any = None,
        bare: bool = False,
    ) -> None:
        """If it is `bare`, or no column tells, it has no labels."""
        given = Columns.parse(columns)
        shards = _shards(path, None if given.split else split)
        start, why = _start(shards[0].address), None
        roles = {r: start.named(n) for r in ("group", "split", "fold") if (n := getattr(given, r))}
        tests = {start.named(name): values for name, values in parse_where(where).items()}
        labels = tuple(map(start.named, given.label))
        if self.kind == "images":
            places = caption_places(start.names, given, start.file)
            labels, bare = tuple(start.names[place] for place in places), True
        elif given.caption:
            raise FeedlineError("`columns.caption` is only for the task `unlabelled`.")
        try:
            labels = labels if labels or bare else start.labels(self.kind, roles.values())
        except DoubtError as error:
            why = str(error)
        known: Sequence[str] = []
        if split not in (None, "train") and labels and not bare and labels[0] not in start.declared:
            splits = self.splits_with(path, {"columns": columns, "where": where})
            known = type(self)(path, "train", columns, where).classes if "train" in splits else []
        used = tuple(dict.fromkeys([*labels, *roles.values(), *tests]))
        reading, chosen = (
            Reading(start.leaf(given.file), used),
            given._replace(label=labels, **roles),
        )
        merging = Merging(self.kind, chosen, tests, given.split and split, known)

        def merge(shards: list[Shard], parts: list[Index]) -> Index:
            index = combine(reading, merging, shards, parts)
            index.facts = {"no labels": why, "unused": start.unused(chosen, used)} | index.facts
            return index

        scan, identity = partial(scan_shard, reading), (path, split, merging, why)
        self._attach(merged_index(shards, (self.format, reading), scan, merge, identity))
        if self.kind != "labels" and not self.is_labelled:
            raise FeedlineError(self.no_labels)
        if split or not given.split:  # or it is opened only to find its splits
            _warn_of_unpacking(path, self._index.facts["packed bytes"])

    def _attach(self, index: Index) -> None:
        super()._attach(index)
        self.is_labelled = any(name in index for name in ("labels", "bounds", "values"))

    @property
    def no_labels(self) -> str:
        return self._index.facts["no labels"] or super().no_labels

    @classmethod
    def recognises(cls, path: Path) -> bool:
        if not super().recognises(path):
            return False
        start = cls._first(path)
        return not start or bool(start.images) or not path.exists()

    @classmethod
    def splits_with(cls, path: Path, options: Mapping[str, Any]) -> list[str]:
        if Columns.parse(options.get("columns")).split:
            return cls(path, None, **options)._index.facts["splits"]
        return cls.splits(path)

    @classmethod
    def has_labels(cls, path: Path, split: str) -> bool:
        """Hugging Face's test splits have -1 for every label."""
        if split != "test" or split not in cls.splits(path):
            return True
        label = cls._survey(path, cls.kind).get("label")
        return not label or bool(
            {*_start(_shards(path, split)[0].address).cells(label)} - {"", "-1"}
        )

    @classmethod
    def is_evident(cls, path: Path) -> bool:
        return cls._survey(path, "labels").get("fits", "labels") == cls.kind

    @classmethod
    def needed_options(cls, path: Path, split: str | None) -> dict[str, tuple[Any, str]]:
        return needed_columns(cls._survey(path, cls.kind), not cls.splits(path))

    @classmethod
    def _first(cls, path: Path) -> FileStart | None:
        """None for files that cannot be read, which opening them will explain."""
        try:
            splits = cls.splits(path)
            split = "train" if "train" in splits else next(iter(splits), None)
            return _start(_shards(path, split)[0].address)
        except ReadError:
            raise
        except FeedlineError:
            return None

    @classmethod
    def _survey(cls, path: Path, kind: Kind) -> Survey:
        return start.survey(kind) if (start := cls._first(path)) else {}

    def _place(self, shard: Place, index: int) -> Place:
        if self._index["offsets"][index] != PACKED:
            return super()._place(shard, index)
        file = PlacedFile.at(self.shard_files[self.ids.shard_of(index)], shard)
        numbers = (int(self._index[name][index]) for name in ("row groups", "first rows", "sizes"))
        return RowGroup(file, self._index.facts["leaf"], *numbers).place(int(self.ids.keys[index]))


class ParquetImages(_Embedded):
    kind = "labels"

    def labels_in_use(self) -> Iterable[int]:
        return [] if self.labels is None else np.flatnonzero(np.bincount(self.labels))


class ParquetTaggedImages(WithClasses, _Embedded):
    pass


class ParquetValuedImages(WithValues, _Embedded):
    pass


class ParquetCaptionedImages(WithCaptions, _Embedded):
    @classmethod
    def has_labels(cls, path: Path, split: str) -> bool:
        return True

    @classmethod
    def needed_options(cls, path: Path, split: str | None) -> dict[str, tuple[Any, str]]:
        return needed_roles(cls._survey(path, "labels"), not cls.splits(path))


def _warn_of_unpacking(path: Path, size: int) -> None:
    if size > (room := current().disk_cache.bound if size else 0):
        log.warning(
            "The images of %s are compressed by row group, and take %s MB unpacked, but the disk "
            "cache holds %s MB. Each that is not in it costs unpacking its whole group. Raise "
            '`disk_cache`, or write the files with compression="none".',
            path, f"{size / 1e6:,.0f}", f"{room / 1e6:,.0f}",
        )  # fmt: skip
