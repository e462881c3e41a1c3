"""Running a model of single pictures over images, arrays and the frames of videos."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np

from feedline.errors import BadRecordError, FeedlineError
from feedline.media.image import Pixels, read_image
from feedline.sources.files.listing import IMAGE_SUFFIXES, walk
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES, natural, video_file
from feedline.sources.record import Record
from feedline.sources.source import Source
from feedline.sources.subset import SourceSubset
from feedline.sources.user_dataset import Numbers, as_pixels
from feedline.tools.predict.result import Result, failure
from feedline.tools.saved_model import SavedModel
from feedline.training.task import Task

FEW = 64  # pictures, for which starting workers is not worth while


class Still(NamedTuple):
    """An image file, a frame of a video file, or an array."""

    file: str | None
    name: PurePath = PurePath()
    frame: int | None = None
    array: Pixels | None = None

    def pixels(self) -> Pixels:
        if self.array is not None:
            return self.array
        file = str(self.file)
        return read_image(file) if self.frame is None else video_file(file).frames([self.frame])[0]


class Stills(Source[Record]):
    is_labelled = False

    def __init__(self, stills: Sequence[Still]) -> None:
        self._stills, self.ids = stills, Numbers(len(stills))

    def __getitem__(self, index: int) -> Record:
        still = self._stills[index]
        record = Record(self.ids[index], file=still.file)
        if still.array is not None or still.frame is not None:
            record.image = still.pixels()
        return record

    def file(self, index: int) -> str | None:
        return self._stills[index].file


def predict_stills(
    model: SavedModel, task: Task, inputs: Sequence[Any], workers: int | None
) -> Iterator[Result]:
    """A result for each picture, in the order given."""
    entries = [entry for at, given in enumerate(inputs) for entry in _expand(given, at)]
    stills = [entry for entry in entries if isinstance(entry, Still)]
    predictions = _predictions(model, task, stills, workers)
    for entry in entries:
        if isinstance(entry, Result):
            yield entry
        elif (prediction := next(predictions)) is None:
            yield failure(str(entry.file), _fault(entry))
        else:
            place = {"file": entry.file, "frame": entry.frame}
            fields = {key: value for key, value in place.items() if value is not None}
            yield Result(fields | prediction, entry.name, entry.pixels)


def _predictions(
    model: SavedModel, task: Task, stills: Sequence[Still], workers: int | None
) -> Iterator[dict[str, Any] | None]:
    """One for each still; None for those that the loader left out as bad."""
    subset = SourceSubset("input", Stills(stills), np.zeros(0, np.int64))
    workers = 0 if workers is None and len(stills) <= FEW else workers
    done = 0
    with model.loader(subset, workers, model.card.transforms) as loader:
        for batch in loader:
            for id_, prediction in zip(batch.ids, model.predict(task, batch), strict=True):
                number = int(id_.partition(":")[2])
                yield from [None] * (number - done)
                yield prediction
                done = number + 1
    yield from [None] * (len(stills) - done)


def _expand(given: Any, number: int) -> Iterator[Still | Result]:
    if not isinstance(given, Path):
        yield Still(None, array=as_pixels(given, f"Input {number}"))
    elif not given.is_dir():
        yield from _stills_of(str(given), PurePath(given.name))
    elif names := sorted(walk(given, IMAGE_SUFFIXES + VIDEO_SUFFIXES), key=natural):
        for name in names:
            yield from _stills_of(str(given / name), PurePath(name))
    else:
        raise FeedlineError(f"{given} has no images or videos.")


def _stills_of(file: str, name: PurePath) -> Iterator[Still | Result]:
    if not os.access(file, os.R_OK):
        yield failure(file, "it cannot be read")
    elif not file.lower().endswith(VIDEO_SUFFIXES):
        yield Still(file, name)
    else:
        try:
            yield from map(partial(Still, file, name), range(len(video_file(file))))
        except BadRecordError as error:
            yield failure(file, error.reason)


def _fault(still: Still) -> str:
    try:
        still.pixels()
    except BadRecordError as error:
        return error.reason
    return "it could not be decoded"
