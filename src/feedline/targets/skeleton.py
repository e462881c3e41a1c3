"""What a dataset's keypoints are: their names, links, mirror images and tolerances."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from feedline.errors import FeedlineError, listing

#: COCO's points, each with its published spread among annotators, in units of an object's size.
COCO_SIGMAS = {"nose": 0.026} | {
    f"{side}_{part}": sigma
    for part, sigma in {
        **{"eye": 0.025, "ear": 0.035, "shoulder": 0.079, "elbow": 0.072, "wrist": 0.062},
        **{"hip": 0.107, "knee": 0.087, "ankle": 0.089},
    }.items()
    for side in ("left", "right")
}
USUAL_SIGMA = 0.067  #: the mean of COCO's
_COCO_EDGES = (
    *((15, 13), (13, 11), (16, 14), (14, 12), (11, 12), (5, 11), (6, 12), (5, 6), (5, 7), (6, 8)),
    *((7, 9), (8, 10), (1, 2), (0, 1), (0, 2), (1, 3), (2, 4), (3, 5), (4, 6)),
)
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(r"left|right|[左右]|\d+|(?:(?!left|right)[^\W\d_左右])+")
_SIDES = {"l": "left", "r": "right", "左": "left", "右": "right"}
_OTHER_SIDE = {"left": "right", "right": "left"}


@dataclass(frozen=True)
class Skeleton:
    names: tuple[str, ...] = ()
    edges: tuple[tuple[int, int], ...] = ()  #: the pairs of points that are drawn linked
    flip: tuple[int, ...] | None = None  #: the point that each becomes in a mirror, if known
    sigmas: tuple[float, ...] | None = None  #: as the plan gives them
    named: bool = True  #: if not, the names are only the points' numbers

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def of(cls, points: int | Iterable[Any], edges: Any = (), flip: Any = None) -> Self:
        """From the points' number or names. A `ValueError` says what is wrong."""
        named = not isinstance(points, int)
        names = tuple(map(str, range(points) if isinstance(points, int) else points))
        for name in (name for at, name in enumerate(names) if name in names[:at]):
            raise ValueError(f'two keypoints are named "{name}"')
        pairs = tuple((int(one), int(other)) for one, other in edges)
        for point in (point for pair in pairs for point in pair if not 0 <= point < len(names)):
            raise ValueError(f"the skeleton links a point {point}, of {len(names)} from 0")
        flip = _flip_by_name(names) if flip is None else _checked_flip(flip, len(names))
        is_coco = names == tuple(COCO_SIGMAS) if named else flip == _flip_by_name(COCO_SIGMAS)
        return cls(names, pairs or _COCO_EDGES * is_coco, flip, None, named)

    @classmethod
    def of_dict(cls, fields: Mapping[str, Any]) -> Self:
        """From `dataclasses.asdict`, also after JSON."""
        own: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
        own["edges"] = tuple(map(tuple, own["edges"]))
        return cls(**own)

    @property
    def coco_sigmas(self) -> tuple[float, ...] | None:
        """The published ones, if the points are COCO's, or 17 without names."""
        published = {_words(name): sigma for name, sigma in COCO_SIGMAS.items()}
        own = list(map(_words, self.names)) if self.named else list(published)
        is_coco = len(self) == len(published) and set(own) == set(published)
        return tuple(published[words] for words in own) if is_coco else None

    @property
    def oks_sigmas(self) -> tuple[float, ...]:
        return self.sigmas or self.coco_sigmas or (USUAL_SIGMA,) * len(self)

    @property
    def lookalikes(self) -> list[tuple[str, str]]:
        """The pairs of names that differ only in how they are written."""
        first: dict[tuple[str, ...], str] = {}
        pairs = ((first.setdefault(_words(name), name), name) for name in self.names)
        return [(one, other) for one, other in pairs if one != other]

    def places_of(self, other: "Skeleton") -> list[int]:
        """Where each of `other`'s points is among these: by name, or without names by number."""
        return list(_places(self, other))

    def joined(self, other: "Skeleton") -> "Skeleton":
        """With the points of both. Raises if they disagree on one that they share."""
        if not (self and other):
            return self or other
        names = self.names if self.named else other.names
        if self.named and other.named:
            names = tuple(dict.fromkeys((*self.names, *other.names)))
        both = Skeleton(names, named=self.named or other.named)
        edges: dict[tuple[int, int], None] = {}
        flips: dict[int, int] = {}
        sigmas: dict[int, float] = {}
        for each in (self, other):
            at = both.places_of(each)
            edges |= dict.fromkeys((at[one], at[two]) for one, two in each.edges)
            mirrored = [at[point] for point in each.flip or ()]
            swaps = {one: two for one, two in zip(at, mirrored, strict=False) if one != two}
            _agree(flips, swaps, names, "mirror image")
            _agree(sigmas, dict(zip(at, each.sigmas or (), strict=False)), names, "sigma")
        points = range(len(names))
        flip = tuple(flips.get(point, point) for point in points)
        return Skeleton(
            names,
            tuple(edges),
            flip if self.flip or other.flip else _flip_by_name(names),
            tuple(sigmas.get(point, USUAL_SIGMA) for point in points) if sigmas else None,
            both.named,
        )


@lru_cache(maxsize=64)
def _places(whole: Skeleton, part: Skeleton) -> Sequence[int]:
    if not part or not (whole.named and part.named):
        if part and len(whole) != len(part):
            raise FeedlineError(
                f"Objects with {len(whole)} keypoints do not go with objects with {len(part)}. "
                "Name the points of both, so that they can be matched."
            )
        return range(len(part))
    if unknown := [f'"{name}"' for name in part.names if name not in whole.names]:
        raise FeedlineError(
            f"The keypoint {listing(unknown)} is not among {listing(whole.names, 8)}."
        )
    return [whole.names.index(name) for name in part.names]


def _agree(known: dict[int, Any], new: Mapping[int, Any], names: Sequence[str], what: str) -> None:
    for point, value in new.items():
        if known.setdefault(point, value) != value:
            raise FeedlineError(
                f'The sources differ in the {what} of the keypoint "{names[point]}"; give it one.'
            )


def _words(name: str) -> tuple[str, ...]:
    """The same for "left_eye", "L eye", "LEye" and "lefteye"."""
    return tuple(_SIDES.get(word, word) for word in _WORD.findall(_CAMEL.sub(" ", name).lower()))


def _flip_by_name(names: Iterable[str]) -> tuple[int, ...] | None:
    """None unless two names differ only in left and right."""
    keys = list(map(_words, names))
    mirrored = [tuple(_OTHER_SIDE.get(word, word) for word in key) for key in keys]
    flip = tuple(
        keys.index(other) if keys.count(other) == keys.count(key) == 1 else at
        for at, (key, other) in enumerate(zip(keys, mirrored, strict=True))
    )
    return flip if flip != tuple(range(len(keys))) else None


def _checked_flip(given: Any, count: int) -> tuple[int, ...]:
    flip = list(given) if isinstance(given, Iterable) else []
    if len(flip) != count or not all(point in flip for point in range(count)):
        raise ValueError(f"`flip_idx` must hold each number from 0 to {count - 1} once")
    return tuple(map(int, flip))
