"""What every kind of label says about itself, so that transforms need not know any."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError, listing
from feedline.geometry.affine import IDENTITY, Affine, Rect, Size
from feedline.geometry.view import Targets
from feedline.media.cache import PixelCache


class Target:
    """A kind of label. Make a subclass a dataclass, and override what applies to it.

    Its fields without a default are its *keys*: those of a dataset's items, the attributes of the
    record that a transform of yours gets, and the fields of the batch.
    """

    #: Whether it holds class numbers, which `classes` then gives.
    has_classes: ClassVar[bool] = False
    #: Says what a dataset must give, where that is more than an array for each key.
    needs: ClassVar[str] = ""

    # Following the picture

    def then(self, matrix: Affine, size: Size) -> Self:
        """After the canvas has gone through `matrix` onto a canvas of `size`."""
        return self

    def on_picture(self, size: Size) -> Self:
        """What the user's code gave, as it lies on a picture of `size`. May raise `ValueError`."""
        return self.then(IDENTITY, size)

    def joined(self, *others: Self) -> Self | None:
        """In a mosaic, where each is in its place already. Override it to allow `mosaic`."""
        raise NotImplementedError

    def blended(self, other: Self, weight: float) -> Self | None:
        """With `other`'s picture blended in at `weight`. Override it to allow `mixup`."""
        raise NotImplementedError

    def pasted(self, other: Self, rect: Rect, size: Size) -> Self | None:
        """With `rect` taken from `other`'s canvas. Override it to allow `cutmix`."""
        raise NotImplementedError

    # Classes

    def classes(self) -> Collection[int]:
        return ()

    def renumbered(self, numbers: NDArray[np.int64]) -> Self:
        """With class `n` as `numbers[n]`, and without those for which that is -1."""
        return self

    # From records, and into batches

    @classmethod
    @cache
    def names(cls: Any) -> tuple[str, ...]:
        """Its keys."""
        return tuple(f.name for f in fields(cls) if f.default is f.default_factory is MISSING)

    @classmethod
    def parse(cls, *values: Any) -> Self:
        """From what the user's code gave for the keys. Raise `ValueError` if it will not do."""
        arrays = [np.asarray(value).astype(np.float32) for value in values]
        if any(value is None for value in values):
            raise ValueError("it is None")
        return cls(*arrays)

    @classmethod
    def of_item(cls, item: Mapping[str, Any]) -> Self:
        """From an item of the user's dataset."""
        return cls.parse(*[item[key] for key in cls.names()])

    @classmethod
    def of(cls, record: Any, cache: PixelCache | None) -> Self:
        """From a record, whose values have been checked."""
        return cls(*[getattr(record, key) for key in cls.names()])

    @classmethod
    def blank(cls) -> Self | None:
        """For a picture without labels, as in `predict`. With None, the batch has None too."""
        return None

    def values(self) -> dict[str, Any]:
        """By key."""
        return {key: getattr(self, key) for key in self.names()}

    def edited(self, *values: Any) -> Self:
        """After a transform of the user's, which gave `values` for the keys."""
        return self.parse(*values)

    def is_where(self, other: Self) -> bool:
        """Whether `other` lies in the same place, which shows that the picture has not moved."""
        ours, theirs = (each.values()[self.names()[0]] for each in (self, other))
        return np.shape(ours) == np.shape(theirs) and np.allclose(
            ours, theirs, atol=0.01, equal_nan=True
        )

    @classmethod
    def collate(cls, targets: Sequence[Self], classes: int, mixed: bool) -> dict[str, Any]:
        """The batch's fields, whose arrays become tensors. `mixed` is for a stage that mixes."""
        rows = [target.values() for target in targets]
        for key in cls.names():
            if len(shapes := dict.fromkeys(np.shape(row[key]) for row in rows)) > 1:
                raise FeedlineError(
                    f'The samples\' "{key}" cannot be stacked: they are '
                    f"{listing(map(list, shapes))}. Give them one shape, or override "
                    f"{cls.__name__}.collate to give a list."
                )
        return {key: np.stack([row[key] for row in rows]) for key in cls.names()}


def merged(samples: Sequence[Targets], merge: Callable[..., Target | None]) -> Targets:
    """`merge(one, *others)` of each target that all the samples have."""
    shared = (name for name in samples[0] if all(name in each for each in samples))
    found = ((name, merge(*[each[name] for each in samples])) for name in shared)
    return {name: target for name, target in found if target is not None}
