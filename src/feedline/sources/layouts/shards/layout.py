"""What WebDataset and Parquet share: records that lie in shards, behind one index."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, overload

from feedline.sources.files.listing import IMAGE_SUFFIXES, glance
from feedline.sources.indexing.packed import IndexedLayout
from feedline.sources.layouts.shards.finding import Shard, find_shards, shard_splits
from feedline.sources.layouts.shards.indexing import Combine, merged_index
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.sources.record import Record
from feedline.storage import tree
from feedline.storage.archives.zips import seekable
from feedline.storage.index import Index
from feedline.storage.patterns import expand, is_pattern
from feedline.storage.place import Place, PlacedFile


class ShardIds(Sequence[str]):
    """`SHARD/KEY` for each record of a merged index."""

    def __init__(self, index: Index) -> None:
        self._index, self._firsts = index, index["firsts"].data
        self.shards, self.keys = index.strings("shard.names"), index.strings("keys")
        self.digest: str = index.facts["ids"]  #: of them all, so that nobody need walk them

    def __reduce__(self) -> tuple[Any, ...]:
        return ShardIds, (self._index,)

    def __len__(self) -> int:
        return len(self.keys)

    def shard_of(self, record: int) -> int:
        return bisect_right(self._firsts, range(len(self))[record]) - 1

    def records_of(self, shard: int) -> range:
        return range(self._firsts[shard], self._firsts[shard + 1])

    @overload
    def __getitem__(self, at: int) -> str: ...
    @overload
    def __getitem__(self, at: slice) -> list[str]: ...
    def __getitem__(self, at: int | slice) -> str | list[str]:
        if isinstance(at, slice):
            return [self[each] for each in range(len(self))[at]]
        return f"{self.shards[self.shard_of(at)]}/{self.keys[at]}"

    def __iter__(self) -> Iterator[str]:
        for shard, (first, end) in zip(self.shards, pairwise(self._firsts), strict=True):
            yield from (f"{shard}/{key}" for key in self.keys[first:end])


class ShardLayout(IndexedLayout):
    """Records are numbered by shard name and then by position, so their ids are not sorted.

    The index holds every record's place, so reading one needs no look at its shard.
    """

    suffixes: ClassVar[tuple[str, ...]]
    ids: ShardIds
    reads_patterns = True

    @classmethod
    def recognises(cls, path: Path) -> bool:
        if is_pattern(path):
            named = [path.name] if path.suffix.lower() in (".tar", ".parquet") else expand(path)
            return any(name.lower().endswith(cls.suffixes) for name in named)
        if not path.is_dir():
            return path.name.lower().endswith(cls.suffixes)
        # Archives among loose pictures are not entered, and tables beside tars only describe them.
        others = (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *(() if ".tar" in cls.suffixes else [".tar"]))
        return any(glance(path, cls.suffixes)) and not any(glance(path, others))

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return shard_splits(path, cls.suffixes)

    def _open(
        self,
        path: Path,
        split: str | None,
        settings: Iterable[object],
        scan: Callable[[Shard], Index],
        combine: Combine,
        depends: Iterable[object] = (),
    ) -> None:
        """`settings` are all that `scan` depends on, and `depends` what else `combine` does.

        A shard's index has `keys`, `offsets` and `sizes` for each record, and `notes`.
        """
        shards, settings = self._find(path, split), (self.format, *settings)
        self._attach(merged_index(shards, settings, scan, combine, (path, split, *depends)))

    @classmethod
    def _find(cls, path: Path, split: str | None) -> list[Shard]:
        return find_shards(path, split, cls.suffixes)

    def _attach(self, index: Index) -> None:
        super()._attach(index)
        self.ids = ShardIds(index)
        self.shard_files, self.sizes = index.strings("shard.addresses"), index["sizes"]
        self._holders = index.strings("shard.holders")
        self._versions = index.strings("shard.versions")
        self._packed: dict[int, Place] = {}
        self.classes = index.facts.get("classes", [])
        self.labels = index["labels"] if "labels" in index else None  # noqa: SIM401
        self.is_labelled = self.labels is not None or self.kind != "labels"

    @property
    def no_labels(self) -> str:
        """Why a plan cannot use it, if it is not labelled."""
        return "its shards have no labels; name them with `columns: {label: NAME}`."

    def labels_in_use(self) -> Iterable[int]:
        return self._index.facts.get("labels in use", range(len(self.classes)))

    def __getitem__(self, index: int) -> Record:
        label = None if self.labels is None else int(self.labels[index])
        return Record(self.ids[index], file=self.file(index), label=label)

    def file(self, index: int) -> PlacedFile:
        shard = self.ids.shard_of(index)
        address = f"{self.shard_files[shard]}/{self.ids.keys[index]}{self._suffix(index)}"
        return PlacedFile.at(address, self._place(self.shard_place(shard), index))

    def shard_place(self, shard: int) -> Place:
        offset, length = self._index["shard.ranges"][shard].tolist()
        if offset < 0:  # a packed member of an archive, which this opening has mounted
            if shard not in self._packed:
                self._packed[shard] = seekable(tree.locate(self.shard_files[shard]))
            return self._packed[shard]
        file = self._holders[shard] or self.shard_files[shard]
        return Place(file, self._versions[shard], offset, length)

    def _place(self, shard: Place, index: int) -> Place:
        return shard.part(self._index["offsets"].item(index), self.sizes.item(index))

    def _suffix(self, index: int) -> str:
        return ""
