"""One class for the whole picture."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.geometry.affine import Rect, Size
from feedline.media.cache import PixelCache
from feedline.targets.target import Target


@dataclass
class Label(Target):
    has_classes = True
    needs = 'an integer "label", which is a class\'s number'

    label: int  #: the record's own
    mix: tuple[tuple[int, float], ...] = ()  #: after mixing, each class's share of the picture

    @property
    def shares(self) -> tuple[tuple[int, float], ...]:
        return self.mix or ((self.label, 1.0),)

    def blended(self, other: Self, weight: float) -> Self:
        own = [(label, share * (1 - weight)) for label, share in self.shares]
        return type(self)(self.label, (*own, *((n, share * weight) for n, share in other.shares)))

    def pasted(self, other: Self, rect: Rect, size: Size) -> Self:
        return self.blended(other, (rect[2] - rect[0]) * (rect[3] - rect[1]) / (size[0] * size[1]))

    def classes(self) -> list[int]:
        return [label for label, _ in self.shares]

    def renumbered(self, numbers: NDArray[np.int64]) -> Self:
        return type(self)(int(numbers[self.label]))

    @classmethod
    def parse(cls, *values: Any) -> Self:
        try:
            return cls(operator.index(values[0]))
        except TypeError:
            raise ValueError(f"it has label {values[0]!r:.40}") from None

    @classmethod
    def of(cls, record: Any, cache: PixelCache | None) -> Self:
        return cls(record.label)

    @classmethod
    def blank(cls) -> Self:
        return cls(0)

    def edited(self, *values: Any) -> Self:
        new = self if values[0] is None else self.parse(*values)
        return self if new.label == self.label else new

    @classmethod
    def collate(cls, targets: Sequence[Self], classes: int, mixed: bool) -> dict[str, Any]:
        labels = np.array([each.label for each in targets], np.int64)
        if not mixed:
            return {"labels": labels, "targets": labels}
        shares = np.zeros((len(targets), classes), np.float32)
        for row, each in zip(shares, targets, strict=True):
            for label, share in each.shares:
                row[label] += share
        return {"labels": labels, "targets": shares}
