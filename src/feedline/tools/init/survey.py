"""What a plan's author needs to know of the data: its splits, its amount and its sizes."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from feedline.errors import BadRecordError, FeedlineError, listing
from feedline.geometry.affine import Size
from feedline.media.deep import Range, range_of
from feedline.media.image import read_deep_values, read_header
from feedline.sources.doubts import doubts
from feedline.sources.recognition import training_split
from feedline.sources.source import STILL_KINDS, Layout
from feedline.sources.subset import SourceSubset
from feedline.storage import tree
from feedline.storage.concurrency import concurrently
from feedline.tools.recognise import UNBALANCED, Commented, Dataset, format_of, recognise

T = TypeVar("T")

SAMPLED_IMAGES, SAMPLED_SEQUENCES = 64, 3  # per source; a video's size costs a whole decode


class Entry(NamedTuple):
    """One dataset, as the plan will train on it."""

    name: str
    dataset: Dataset
    split: str | None
    source: Layout[Any]
    keys: Commented  #: that it cannot be opened without

    @property
    def has_val(self) -> bool:
        """Whether it has a validation split that is no part of its training split."""
        return "val" in self.dataset.splits and self.split not in ("val", "trainval")

    @property
    def holdout(self) -> float | None:
        records = len(self.source)
        if self.has_val or self.source.folds is not None or records < 2:
            return None
        return 0.2 if records < 1000 else 0.1 if records < 50_000 else 5000

    @property
    def is_unbalanced(self) -> bool:
        if self.source.labels is None:
            return False
        counts = np.unique(self.source.labels, return_counts=True)[1]
        return bool(counts.max() > UNBALANCED * counts.min())

    @property
    def summary(self) -> str:
        count, splits = len(self.source), self.dataset.splits
        nouns = {"videos": "video", "video_labels": "video", "scenes": "scene"}
        noun = nouns.get(self.source.kind, "image")
        amount = f"{count:,} {noun}{'s' if count > 1 else ''}"
        words = [f"{format_of(self.dataset.layout)} format", amount]
        words[-1] += f" in {self.split}" if self.split else ""
        if len(self.source.classes) > 1:
            noun = "columns" if self.source.kind == "values" else "classes"
            words.append(f"{len(self.source.classes):,} {noun}")
        if captioned := getattr(self.source, "captioned", 0):
            words.append(f"{captioned:,} with captions")
        if others := [split for split in splits if split != self.split]:
            words.append(f"also {listing(others)}")
        return ", ".join(words)


class Survey(NamedTuple):
    task: str
    entries: list[Entry]
    size: Size  #: the median height and width

    @property
    def records(self) -> int:
        return sum(len(entry.source) for entry in self.entries)

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(name for e in self.entries for name in e.source.classes))


def survey(paths: Sequence[Path], task: str | None, options: Mapping[str, Any]) -> Survey:
    first, *others = datasets = [recognise(path, task, options) for path in paths]
    for other in others:
        if other.task != first.task:
            raise FeedlineError(
                f"{first.path} is data for {first.task}, but {other.path} for {other.task}; a plan "
                "has one task. Write a plan for each, or name the task with --task."
            )
    entries: list[Entry] = []
    for dataset in datasets:
        taken = {entry.name for entry in entries}
        names = (dataset.name, *(f"{dataset.name}-{n + 2}" for n in range(len(taken))))
        split = training_split(dataset.splits, dataset.path)
        source, keys = dataset.open(split)
        if source.kind in STILL_KINDS and (deep := _deep_range(source)):
            keys = keys | {"range": (deep, "the values of its deep pixels that become 0 and 255")}
        entries.append(
            Entry(next(n for n in names if n not in taken), dataset, split, source, keys)
        )
    sizes = [size for entry in entries for size in _some_sizes(entry.source)]
    if not sizes:
        raise FeedlineError(f"Nothing tried in {first.path} can be decoded; run `feedline check`.")
    height, width = np.median(sizes, axis=0).astype(int).tolist()
    found = Survey(first.task, entries, (height, width))
    subsets = [SourceSubset(e.name, e.source, np.arange(len(e.source.classes))) for e in entries]
    for doubt in doubts(subsets, found.classes):
        raise FeedlineError(f"No plan is written. {doubt}")
    return found


def _some_sizes(source: Layout[Any]) -> list[Size]:
    if source.kind in STILL_KINDS:
        return _sampled(source, SAMPLED_IMAGES, lambda n: read_header(_file(source, n)).size)
    return _sampled(source, SAMPLED_SEQUENCES, lambda n: source[n].size)


def _deep_range(source: Layout[Any]) -> list[float] | None:
    """Of a sample of the pictures, widened to a camera's own where it nearly fills that."""

    def own(index: int) -> Range | None:
        values = read_deep_values(_file(source, index))
        return None if values is None else range_of(values)

    if not (ranges := _sampled(source, SAMPLED_IMAGES, own)):
        return None
    low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
    if isinstance(low + high, int):
        white = (1 << int(high).bit_length()) - 1
        low, high = (0, white) if low >= 0 and high - low > 0.75 * white else (low, high)
    else:
        digits = 3 - math.floor(math.log10(high - low or 1))
        low, high = round(low, digits), round(high, digits)
    return [low, high] if low < high else None


def _sampled(source: Layout[Any], count: int, look: Callable[[int], T | None]) -> list[T]:
    """What `look` finds in records from all over the source. `check` reports the bad ones."""

    def tried(index: int) -> T | None:
        if hasattr(file := _file(source, index), "place") or tree.stat(file):
            with contextlib.suppress(BadRecordError):
                return look(index)
        return None

    indices = np.linspace(0, len(source) - 1, min(len(source), count)).astype(int).tolist()
    return [each for each in concurrently(tried, indices, threads=8) if each]


def _file(source: Layout[Any], index: int) -> str:
    return source.file(index) or ""
