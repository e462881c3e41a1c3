"""A source as a plan uses it: named, with some of its records, under the plan's classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.sources.source import Source


@dataclass(frozen=True, eq=False)
class SourceSubset:
    name: str
    source: Source[Any]
    #: The plan's number for each of the source's classes, or -1 for one that is dropped.
    class_numbers: NDArray[np.int64]
    #: The source's records that belong to this part, ascending; None for all of them.
    kept: NDArray[np.int32] | None = None
    #: The values of deep pixels that become 0 and 255.
    range: tuple[float, float] | None = None
    #: The plan's tolerances for its keypoints: one for each, or one for all.
    sigmas: Sequence[float] | float | None = None

    def __len__(self) -> int:
        return len(self.source if self.kept is None else self.kept)

    def locate(self, index: int) -> int:
        """The record's number in the source."""
        return index if self.kept is None else int(self.kept[index])

    def id(self, index: int) -> str:
        return f"{self.name}:{self.source.ids[self.locate(index)]}"

    def file(self, index: int) -> str | None:
        return self.source.file(self.locate(index))

    def files(self, index: int, key: int) -> Sequence[str]:
        return self.source.files(self.locate(index), key)

    def source_ids(self) -> Iterator[str]:
        ids = self.source.ids
        return iter(ids) if self.kept is None else (ids[index] for index in self.kept.tolist())

    @property
    def labels(self) -> NDArray[np.int64] | None:
        """Each record's class, where a record has exactly one."""
        labels = self.source.labels
        if labels is None:
            return None
        return self.class_numbers[labels if self.kept is None else labels[self.kept]]

    def draw(self, index: int, key: int) -> Any:
        """The record, with the source's own class numbers."""
        return self.source.draw(self.locate(index), key)

    def only(self, mask: NDArray[np.bool]) -> "SourceSubset":
        chosen = np.flatnonzero(mask).astype(np.int32)
        return replace(self, kept=chosen if self.kept is None else self.kept[chosen])

    @cached_property
    def digests(self) -> dict[str, str]:
        """What stays the same when the data moves, and changes when its listing or labels do."""
        ids, annotations = blake2b(digest_size=6), blake2b(digest_size=6)
        annotations.update(self.class_numbers.tobytes())
        digest = getattr(self.source.ids, "digest", "")  # shards may hold too many ids to walk
        ids.update(digest.encode())
        if not digest and len(self) and self.file(0) is not None:
            for id_ in self.source_ids():
                ids.update(id_.encode("utf-8", "surrogatepass") + b"\0")
        elif self.kept is not None:
            ids.update(self.kept.astype("<i8").tobytes())
        for array in self.source.annotations():
            # One width for all, so that packing them differently one day changes nothing.
            annotations.update(array.astype("<f8").tobytes())
        return {"file names": ids.hexdigest(), "annotations": annotations.hexdigest()}
