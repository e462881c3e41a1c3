"""Texts that describe the whole picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

from feedline.geometry.affine import Rect, Size
from feedline.targets.target import Target


@dataclass
class Captions(Target):
    """A picture that is mixed from several has the captions of them all."""

    needs = '"captions" as a string or a list of strings, or none'

    captions: list[str]

    def joined(self, *others: Self) -> Self:
        return type(self)([text for each in (self, *others) for text in each.captions])

    def blended(self, other: Self, weight: float) -> Self:
        return self.joined(other)

    def pasted(self, other: Self, rect: Rect, size: Size) -> Self:
        return self.joined(other)

    @classmethod
    def parse(cls, *values: Any) -> Self:
        given = values[0]
        captions = [] if given is None else [given] if isinstance(given, str) else list(given)
        if not all(isinstance(each, str) for each in captions):
            raise ValueError(f"it has {given!r:.60}")
        return cls(captions)

    @classmethod
    def of_item(cls, item: Mapping[str, Any]) -> Self:
        """The class number of an `(image, label)` is passed over."""
        given = item.get("captions")
        return cls.parse(None if isinstance(given, Integral) else given)

    @classmethod
    def blank(cls) -> Self:
        return cls([])

    def is_where(self, other: Self) -> bool:
        return True

    @classmethod
    def collate(cls, targets: Sequence[Self], classes: int, mixed: bool) -> dict[str, Any]:
        return {"captions": [each.captions for each in targets]}
