"""What every dataset layout provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

R = TypeVar("R")
#: The kinds of data that are single pictures. Those of "images" have no labels.
StillKind = Literal[
    "labels", "boxes", "instances", "keypoints", "masks", "multilabel", "values", "images"
]
Kind = Literal[StillKind, "videos", "video_labels", "scenes"]
STILL_KINDS = get_args(StillKind)


class Note(NamedTuple):
    """Something in the data that was left out or mended. The log counts them by `kind`."""

    kind: str  #: reads well after a count: "boxes without area left out"
    file: str
    line: int | None = None
    detail: str = ""


class Source(ABC, Generic[R]):
    """The records of one split, numbered in the order of their ids. Must be picklable."""

    #: Paths under the source: `/`-separated, NFC, unique and sorted by code point.
    ids: Sequence[str]
    classes: Sequence[str] = ()
    notes: Sequence[Note] = ()
    #: [len], each record's class, where a record has exactly one.
    labels: NDArray[np.integer] | None = None
    #: [len], equal for records that must stay on one side of a holdout or a fold.
    groups: NDArray[np.uint64] | None = None
    #: [len], the fold that the data itself gives each record.
    folds: NDArray[np.int32] | None = None
    is_labelled = True  #: false for pictures that are only to be predicted on

    def __len__(self) -> int:
        return len(self.ids)

    @abstractmethod
    def __getitem__(self, index: int) -> R:
        """The record, without decoding anything yet."""

    def draw(self, index: int, key: int) -> R:
        """The record for the sample with this key, which matters only to the user's own code."""
        return self[index]

    def __iter__(self) -> Iterator[R]:
        return (self[index] for index in range(len(self)))

    @abstractmethod
    def file(self, index: int) -> str | None:
        """The address of the record's image, video or folder, if it has one."""

    def files(self, index: int, key: int) -> Sequence[str]:
        """Those that `draw(index, key)` of a still picture leads to, to be read ahead."""
        return [file] if (file := self.file(index)) else []

    def labels_in_use(self) -> Iterable[int]:
        """The classes that some record may have. Files often declare more than they use."""
        return range(len(self.classes)) if self.labels is None else np.unique(self.labels)

    def strata(self) -> NDArray[np.integer] | None:
        """[len], what folds spread evenly where records have no single class."""
        return None

    def annotations(self) -> Sequence[NDArray[Any]]:
        """Arrays that change when the annotations do, but not when the data is moved."""
        return () if self.labels is None else (self.labels,)


class Layout(Source[R]):
    """A source that reads one arrangement of files on disk."""

    kind: ClassVar[Kind]
    #: Its name in a plan. One name may serve several kinds.
    format: ClassVar[str]
    #: How the layout looks, for the message about data that was not recognised.
    looks_like: ClassVar[str]
    #: The keys of a plan's source that `__init__` takes as keyword arguments.
    options: ClassVar[tuple[str, ...]] = ()
    #: Whether its path may be a pattern, which does not exist.
    reads_patterns: ClassVar[bool] = False

    @abstractmethod
    def __init__(self, path: Path, split: str | None, **options: Any) -> None:
        """Open `split`, one of `splits(path)`, or everything if None. `path` is absolute."""

    @classmethod
    @abstractmethod
    def recognises(cls, path: Path) -> bool:
        """Whether the file or folder looks like this layout. Quick, also on a huge dataset."""

    @classmethod
    @abstractmethod
    def splits(cls, path: Path) -> list[str]:
        """The splits that are there, by `listing.split_name`; none if the data is one whole."""

    @classmethod
    def splits_with(cls, path: Path, options: Mapping[str, Any]) -> list[str]:
        """As `splits`, for a source with these keys, which may say where its files are."""
        return cls.splits(path)

    @classmethod
    def recognises_with(cls, path: Path, options: Mapping[str, Any]) -> bool:
        """As `recognises`, for a source with these keys."""
        return cls.recognises(path)

    @classmethod
    def root_among(cls, levels: Sequence[Path]) -> Path:
        """Of a folder and those that it wraps, all of which it recognises, the one to read."""
        return max(levels, key=lambda level: len(cls.splits(level))) if levels[1:] else levels[0]

    @classmethod
    def has_labels(cls, path: Path, split: str) -> bool:
        """False for one of its `splits` that is empty or unlabelled."""
        return True

    @classmethod
    def label_files(cls, path: Path) -> Sequence[Path] | None:
        """The annotation files that it would read; of very many, those in `listing.glance`.

        None for a layout whose labels are not in such files.
        """
        return None

    @classmethod
    def is_evident(cls, path: Path) -> bool:
        """Whether data that it `recognises` is this, even if nobody asked for its kind."""
        return True

    @classmethod
    def needed_options(cls, path: Path, split: str | None) -> dict[str, tuple[Any, str]]:
        """The keys that a plan must spell out for this data, each with a value and a comment."""
        return {}
