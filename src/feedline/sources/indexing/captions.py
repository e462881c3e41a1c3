"""The captions of pictures without labels, packed in an index and served from it."""

import zlib
from array import array
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from feedline.sources.indexing.packed import IndexedLayout
from feedline.sources.record import Record
from feedline.storage.index import Column, Index
from feedline.storage.string_column import StringColumn

_BETWEEN = "\0"  # the captions of one record


def pack_captions(records: Iterable[Iterable[str]]) -> dict[str, Column]:
    """An index's columns for each record's captions. Blank ones are dropped."""
    texts, checksums = StringColumn(), array("I")
    for captions in records:
        plain = (" ".join(each.replace(_BETWEEN, " ").split()) for each in captions)
        texts.append(text := _BETWEEN.join(filter(None, plain)))
        checksums.append(zlib.crc32(text.encode("utf-8", "surrogatepass")))
    return {"captions": texts, "caption checksums": np.array(checksums, np.uint32)}


class WithCaptions(IndexedLayout):
    """Mixed into a layout, to serve pictures with captions. Any labels there are passed over."""

    kind: ClassVar[Any] = "images"  # in place of that of the layout that it is mixed into

    def _attach(self, index: Index) -> None:
        super()._attach(index)
        self.classes, self.labels, self.is_labelled = (), None, True
        self._captions = index.strings("captions") if "captions" in index else None

    def __getitem__(self, index: int) -> Record:
        text = self._captions[index] if self._captions else ""
        captions = text.split(_BETWEEN) if text else []
        return Record(self.ids[index], file=self.file(index), captions=captions)

    @classmethod
    def is_evident(cls, path: Any) -> bool:
        """Any dataset has pictures, so they are taken alone only when that is asked for."""
        return False

    @property
    def captioned(self) -> int:
        """How many records have a caption."""
        if not self._captions:
            return 0
        return int(np.count_nonzero(np.diff(self._index["captions.starts"])))

    def labels_in_use(self) -> Iterable[int]:
        return ()

    def annotations(self) -> Sequence[NDArray[Any]]:
        return [self._index["caption checksums"]] if self.captioned else []
