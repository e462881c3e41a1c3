"""A number for each class or column, for the whole picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.geometry.affine import Rect, Size
from feedline.targets.target import Target


@dataclass
class Values(Target):
    """Numbers to predict. A source's `classes` name them."""

    has_classes = True
    needs = '"targets": a finite number for each of the dataset\'s `classes`'
    needs_all: ClassVar[bool] = True  #: or else what a source lacks is 0

    #: [classes]. It ends with the last class that its source has, until it is collated.
    targets: NDArray[np.float32]

    def blended(self, other: Self, weight: float) -> Self:
        length = max(len(self.targets), len(other.targets))
        return type(self)(self._padded(length) * (1 - weight) + other._padded(length) * weight)

    def pasted(self, other: Self, rect: Rect, size: Size) -> Self:
        return self.blended(other, (rect[2] - rect[0]) * (rect[3] - rect[1]) / (size[0] * size[1]))

    def classes(self) -> list[int]:
        return list(range(len(self.targets)))

    def renumbered(self, numbers: NDArray[np.int64]) -> Self:
        """Of classes that are merged, the largest value counts."""
        if len(numbers) != len(self.targets):
            raise FeedlineError(
                f'A record has {len(self.targets)} "targets", but its dataset has {len(numbers)} '
                "`classes`. Give one number for each."
            )
        kept, targets = numbers >= 0, np.zeros(numbers.max(initial=-1) + 1, np.float32)
        targets[numbers[kept]] = -np.inf
        np.maximum.at(targets, numbers[kept], self.targets[kept])
        return type(self)(targets)

    @classmethod
    def parse(cls, *values: Any) -> Self:
        targets = np.atleast_1d(np.asarray(values[0]).astype(np.float32))
        if targets.ndim != 1 or not np.isfinite(targets).all():
            raise ValueError(f"it has {values[0]!r:.60}")
        return cls(targets)

    @classmethod
    def blank(cls) -> Self:
        return cls(np.zeros(0, np.float32))

    def edited(self, *values: Any) -> Self:
        new = self.parse(*values)
        if len(new.targets) != len(self.targets):
            raise ValueError(f"it has {len(new.targets)}, and had {len(self.targets)}")
        return new

    @classmethod
    def collate(cls, targets: Sequence[Self], classes: int, mixed: bool) -> dict[str, Any]:
        for each in targets if cls.needs_all else ():
            if 0 < len(each.targets) < classes:
                raise FeedlineError(
                    f"This data has {len(each.targets)} of the model's {classes} columns; it must "
                    "have them all."
                )
        return {"targets": np.stack([each._padded(classes) for each in targets])}

    def _padded(self, length: int) -> NDArray[np.float32]:
        padded = np.zeros(length, np.float32)
        padded[: len(self.targets)] = self.targets
        return padded


@dataclass
class Labels(Values):
    """Any number of classes: 1 for those that the picture has, or a share after mixing."""

    needs = '"targets": a 0 or a 1 for each of the dataset\'s `classes`'
    needs_all: ClassVar[bool] = False

    def classes(self) -> list[int]:
        return np.flatnonzero(self.targets).tolist()

    @classmethod
    def parse(cls, *values: Any) -> Self:
        parsed = super().parse(*values)
        if ((parsed.targets < 0) | (parsed.targets > 1)).any():
            raise ValueError(f"it has {values[0]!r:.60}")
        return parsed
