"""Running a model of single pictures over images, arrays and the frames of videos."""

import contextlib
from bisect import bisect_right
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from itertools import accumulate, repeat
from typing import Any

import numpy as np
import torch

from feedline.errors import BadRecordError
from feedline.media.deep import Range
from feedline.media.image import Pixels, read_image
from feedline.sources.layouts.videos.sequences import video_file
from feedline.sources.record import Record
from feedline.sources.source import Source
from feedline.sources.subset import SourceSubset
from feedline.sources.user_dataset import Numbers
from feedline.tools.predict.inputs import Input
from feedline.tools.predict.result import Result
from feedline.tools.saved_model import SavedModel
from feedline.tools.table import Row, one_pass
from feedline.training.task import Task

FEW = 64  # pictures, for which starting workers is not worth while


class Stills(Source[Record]):
    """A record for each image, array and frame."""

    is_labelled = False

    def __init__(self, inputs: Sequence[Input], range: Range | None) -> None:
        self.inputs, self.range = inputs, range
        self._starts = list(accumulate((each.length for each in inputs), initial=0))
        self.ids = Numbers(self._starts[-1])

    def __getitem__(self, index: int) -> Record:
        file = self.file(index)
        return Record(self.ids[index], None if file else self.pixels(index), file=file)

    def file(self, index: int) -> str | None:
        given, _ = self._locate(index)
        return None if given.frames else given.file

    def pixels(self, index: int) -> Pixels:
        given, frame = self._locate(index)
        if given.file is None:
            return np.asarray(given.array)
        if given.frames:
            return video_file(given.file).frames([frame])[0]
        return read_image(given.file, self.range)

    def _locate(self, index: int) -> tuple[Input, int]:
        at = bisect_right(self._starts, index) - 1
        return self.inputs[at], index - self._starts[at]


def predict_stills(
    model: SavedModel, task: Task, stills: Stills, workers: int | None, rows: bool
) -> Iterator[Result]:
    """A result for each picture, in the order given, and with `rows` its row of a table."""
    with contextlib.closing(_predictions(model, task, stills, workers, rows)) as predictions:
        numbered = enumerate(predictions)
        for given in stills.inputs:
            place = given.place
            if given.fault:
                yield Result(place | {"error": given.fault})
            for frame, (index, found) in zip(range(given.length), numbered, strict=False):
                fields = place | ({"frame": frame} if given.frames else {})
                if found is None:
                    yield Result(fields | {"error": _fault(stills, index)})
                else:
                    pixels = partial(stills.pixels, index)
                    yield Result(fields | found[0], given.name, pixels, found[1])


def _predictions(
    model: SavedModel, task: Task, stills: Stills, workers: int | None, rows: bool
) -> Generator[tuple[dict[str, Any], Row | None] | None]:
    """A prediction and a row for each still; None for those that the loader left out as bad."""
    subset = SourceSubset("input", stills, np.zeros(0, np.int64), range=stills.range)
    workers = 0 if workers is None and len(stills) <= FEW else workers
    done = 0
    with model.loader(subset, workers, model.card.transforms) as loader:
        for batch in loader:
            with torch.no_grad(), one_pass(model.module) if rows else contextlib.nullcontext():
                found = model.predict(task, batch)
                table = task.table_rows(model.module, batch, False) if rows else [None] * len(found)
            for id_, prediction, row in zip(batch.ids, found, table, strict=True):
                number = int(id_.partition(":")[2])
                yield from repeat(None, number - done)
                yield prediction, row
                done = number + 1
    yield from repeat(None, len(stills) - done)


def _fault(stills: Stills, index: int) -> str:
    try:
        stills.pixels(index)
    except BadRecordError as error:
        return error.reason
    return "it could not be decoded"
