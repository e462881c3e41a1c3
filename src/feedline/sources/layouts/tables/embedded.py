"""The layouts of Parquet files that hold the images themselves, as Hugging Face's do."""

import logging
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from feedline.errors import FeedlineError, ReadError, listing
from feedline.sources.files.listing import words
from feedline.sources.files.memory import remembered
from feedline.sources.layouts.shards.finding import Shard, find_shards
from feedline.sources.layouts.shards.indexing import merged_index
from feedline.sources.layouts.shards.layout import ShardLayout
from feedline.sources.layouts.tables.cells import cleaned
from feedline.sources.layouts.tables.embedded_scan import Merging, Reading, combine, scan_shard
from feedline.sources.layouts.tables.keys import Columns, parse_where, place_of
from feedline.sources.layouts.tables.parquet_rows import ParquetRows
from feedline.sources.layouts.tables.records import Assigned, WithClasses, WithValues
from feedline.sources.layouts.tables.roles import (
    FILE_WORDS,
    DoubtError,
    is_label_name,
    label_columns,
    one_of,
    unused_roles,
)
from feedline.sources.layouts.tables.survey import Survey, about_labels, needed_columns
from feedline.sources.layouts.tables.table import PARQUET_SUFFIXES
from feedline.sources.source import Kind
from feedline.storage.index import Index
from feedline.storage.parquet import PACKED, RowGroup
from feedline.storage.place import Place, PlacedFile
from feedline.storage.state import current

log = logging.getLogger("feedline")

_NOT_LABELS = {*FILE_WORDS, "url", "key", "index", "idx", "caption", "text", "prompt"}


class _Start(NamedTuple):
    """Of the first file, which stands for all."""

    file: str
    table: ParquetRows
    head: list[list[str]]

    def leaf(self, columns: Columns) -> str:
        names, images = self.table.first, self.table.images
        if columns.file is None and images:
            return images[one_of([*images], FILE_WORDS, names, f"{self.file}: the images")]
        if columns.file and (place := place_of(columns.file, names, self.file)) in images:
            return images[place]
        if images:
            held = listing(names[place] for place in images)
            raise FeedlineError(f'{self.file} has images in {held}, but not in "{columns.file}".')
        raise FeedlineError(
            f"{self.file} holds no images. If a column names their files, give that one table as "
            "the path, and their folder as `images`."
        )

    def named(self, name: str) -> str:
        """The name of a column that may have been given by its number."""
        return self.table.first[place_of(name, self.table.first, self.file)]

    def labels(self, kind: Kind, taken: list[str | None]) -> list[int]:
        names, declared = self.table.first, self.table.declared or {}
        others = [
            place
            for place, name in enumerate(names)
            if name not in taken
            and place not in self.table.images
            and (
                is_label_name(name)
                or (any(self.head[place]) and _NOT_LABELS.isdisjoint(words(name)))
            )
        ]
        if kind != "values":
            others = [
                place for place, name in enumerate(names) if name in declared and name not in taken
            ] or others
        if not others:
            raise DoubtError(
                f"none of its columns ({listing(names)}) looks like a label; name one with "
                "`columns: {label: NAME}`."
            )
        return label_columns(kind, names, self.head, others, self.file)


@remembered
def _shards(path: Path, split: str | None) -> list[Shard]:
    return find_shards(path, split, PARQUET_SUFFIXES)


@remembered
def _start(file: str) -> _Start:
    table = ParquetRows(file, start=True)
    rows = [cells for _, cells in islice(table, 1, None)]
    return _Start(file, table, [cleaned(row[n] for row in rows) for n in range(len(table.first))])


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
        given, tests = Columns.parse(columns), parse_where(where)
        shards = _shards(path, None if given.split else split)
        start, why = _start(shards[0].address), None
        roles = {r: start.named(n) for r in ("group", "split", "fold") if (n := getattr(given, r))}
        tests = {start.named(name): values for name, values in tests.items()}
        labels = tuple(map(start.named, given.label))
        try:
            if not (labels or bare):
                labels = tuple(
                    start.table.first[n] for n in start.labels(self.kind, [*roles.values()])
                )
        except DoubtError as error:
            why = str(error)
        chosen, declared = given._replace(label=labels, **roles), start.table.declared or {}
        options = {"columns": columns, "where": where}
        follows = split not in (None, "train") and labels and labels[0] not in declared
        is_second = follows and self.kind != "values" and "train" in self.splits_with(path, options)
        known = type(self)(path, "train", columns, where).classes if is_second else []
        reading = Reading(
            start.leaf(given), tuple(dict.fromkeys([*labels, *roles.values(), *tests]))
        )
        merging = Merging(self.kind, chosen, tests, given.split and split, known)
        unused = [
            [] if n in reading.names else c
            for n, c in zip(start.table.first, start.head, strict=True)
        ]

        def merge(shards: list[Shard], parts: list[Index]) -> Index:
            index = combine(reading, merging, shards, parts)
            index.facts["unused"] = unused_roles(start.table.first, unused, chosen)
            index.facts.setdefault("no labels", why)
            return index

        scan, identity = partial(scan_shard, reading), (path, split, merging, why)
        self._attach(merged_index(shards, (self.format, reading), scan, merge, identity))
        if split or not given.split:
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
        return not start or bool(start.table.images) or not path.exists()

    @classmethod
    def recognises_with(cls, path: Path, options: Mapping[str, Any]) -> bool:
        return cls.recognises(path)

    @classmethod
    def splits_with(cls, path: Path, options: Mapping[str, Any]) -> list[str]:
        if Columns.parse(options.get("columns")).split:
            return cls(path, None, **options)._index.facts["splits"]
        return cls.splits(path)

    @classmethod
    def has_labels(cls, path: Path, split: str) -> bool:
        """Hugging Face's test splits have -1 for every label."""
        if split != "test" or not cls._survey(path, cls.kind).get("label"):
            return True
        start, label = _start(_shards(path, split)[0].address), cls._survey(path, cls.kind)["label"]
        cells = dict(zip(start.table.first, start.head, strict=True)).get(label, ())
        return not set(cells) <= {"", "-1"}

    @classmethod
    def is_evident(cls, path: Path) -> bool:
        return cls._survey(path, "labels").get("fits", "labels") == cls.kind

    @classmethod
    def needed_options(cls, path: Path, split: str | None) -> dict[str, tuple[Any, str]]:
        return needed_columns(cls._survey(path, cls.kind), not cls.splits(path))

    @classmethod
    def _first(cls, path: Path) -> _Start | None:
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
        if not (start := cls._first(path)):
            return {}
        names = start.table.first
        found = unused_roles(names, start.head, Columns())
        try:
            places = start.labels(kind, [found.get("split"), found.get("fold")])
        except DoubtError:
            return found
        return found | about_labels(
            kind, [names[n] for n in places], [start.head[n] for n in places]
        )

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


def _warn_of_unpacking(path: Path, size: int) -> None:
    if size > (room := current().disk_cache.bound if size else 0):
        log.warning(
            "The images of %s are compressed by row group, and take %s MB unpacked, but the disk "
            "cache holds %s MB. Each that is not in it costs unpacking its whole group. Raise "
            '`disk_cache`, or write the files with compression="none".',
            path, f"{size / 1e6:,.0f}", f"{room / 1e6:,.0f}",
        )  # fmt: skip
