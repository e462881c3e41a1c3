"""What a plan's author needs to know of the data: its splits, its amount and its sizes."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from feedline.errors import BadRecordError, FeedlineError, listing
from feedline.geometry.affine import Size
from feedline.media.image import read_header
from feedline.sources.source import STILL_KINDS, Layout
from feedline.tools.recognise import UNBALANCED, Dataset, format_of, recognise

SAMPLED_IMAGES, SAMPLED_SEQUENCES = 64, 3  # per source; a video's size costs a whole decode


class Entry(NamedTuple):
    """One dataset, as the plan will train on it."""

    name: str
    dataset: Dataset
    split: str | None
    source: Layout[Any]
    keys: dict[str, tuple[Any, str]]  #: that it cannot be opened without, each with a comment

    @property
    def has_val(self) -> bool:
        """Whether it has a validation split that is no part of its training split."""
        return "val" in self.dataset.splits and self.split not in ("val", "trainval")

    @property
    def holdout(self) -> float | None:
        records = len(self.source)
        if self.has_val or records < 2:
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
        noun = {"videos": "video", "scenes": "scene"}.get(self.source.kind, "image")
        amount = f"{count:,} {noun}{'s' if count > 1 else ''}"
        words = [f"{format_of(self.dataset.layout)} format", amount]
        words[-1] += f" in {self.split}" if self.split else ""
        if len(self.source.classes) > 1:
            words.append(f"{len(self.source.classes):,} classes")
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


def survey(paths: Sequence[Path], task: str | None) -> Survey:
    first, *others = datasets = [recognise(path, task) for path in paths]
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
        usual = [split for split in ("train", "trainval", "val") if split in dataset.splits]
        split = next(iter(usual or dataset.splits), None)
        source, keys = dataset.open(split)
        entries.append(
            Entry(next(n for n in names if n not in taken), dataset, split, source, keys)
        )
    sizes = [size for entry in entries for size in _some_sizes(entry.source)]
    if not sizes:
        raise FeedlineError(f"Nothing tried in {first.path} can be decoded; run `feedline check`.")
    height, width = np.median(sizes, axis=0).astype(int).tolist()
    return Survey(first.task, entries, (height, width))


def _some_sizes(source: Layout[Any]) -> Iterator[Size]:
    stills = source.kind in STILL_KINDS
    count = min(len(source), SAMPLED_IMAGES if stills else SAMPLED_SEQUENCES)
    for index in np.linspace(0, len(source) - 1, count).astype(int).tolist():
        if Path(file := str(source.file(index))).exists():
            with contextlib.suppress(BadRecordError):
                yield read_header(file).size if stills else source[index].size
