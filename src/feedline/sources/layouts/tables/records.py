"""The records of a table's index, with the labels that `labels.py` packed."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.sources.record import Record
from feedline.sources.source import Layout
from feedline.storage.index import Index

_STRATA = 10  # ranges of a number, of which each fold gets its share


class Assigned(Layout[Record]):
    """Mixed into a layout that keeps its index as `_index`."""

    _index: Index

    @property
    def groups(self) -> NDArray[np.uint64] | None:  # type: ignore[override]
        return self._column("groups")

    @property
    def folds(self) -> NDArray[np.int32] | None:  # type: ignore[override]
        return self._column("folds")

    @property
    def unused_columns(self) -> dict[str, str]:
        """For a `split`, `fold` or `group` that is not named, a column that looks like one."""
        return self._index.facts["unused"]

    def _column(self, name: str) -> NDArray[Any] | None:
        return self._index[name] if name in self._index else None  # noqa: SIM401


class WithClasses(Assigned):
    kind = "multilabel"

    def __getitem__(self, index: int) -> Record:
        bounds, targets = self._index["bounds"], np.zeros(len(self.classes), np.float32)
        own = slice(bounds[:-1][index], bounds[1:][index])
        targets[self._index["present"][own]] = self._index["shares"][own]
        return Record(self.ids[index], file=self.file(index), targets=targets)

    def labels_in_use(self) -> Iterable[int]:
        return np.unique(self._index["present"])

    def annotations(self) -> Sequence[NDArray[Any]]:
        return [self._index[name] for name in ("bounds", "present", "shares")]

    def strata(self) -> NDArray[np.integer]:
        """Each record's rarest class."""
        present, none = self._index["present"], len(self.classes)
        rarity = np.bincount(present, minlength=none).argsort(kind="stable").argsort()
        strata = np.full(len(self), none)
        owners = np.repeat(np.arange(len(self)), np.diff(self._index["bounds"]))
        np.minimum.at(strata, owners, rarity[present])
        return strata


class WithValues(Assigned):
    kind = "values"

    def __getitem__(self, index: int) -> Record:
        targets = self._index["values"][index].copy()
        return Record(self.ids[index], file=self.file(index), targets=targets)

    def annotations(self) -> Sequence[NDArray[Any]]:
        return [self._index["values"]]

    def strata(self) -> NDArray[np.integer]:
        """By the rank of the first column."""
        values = self._index["values"][:, 0]
        return np.searchsorted(np.sort(values), values) * _STRATA // len(values)
