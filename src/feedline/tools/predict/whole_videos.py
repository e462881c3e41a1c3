"""Running a model that gives one answer for a whole video, from several of its clips."""

import contextlib
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch

from feedline.errors import BadRecordError, FeedlineError, listing
from feedline.loader.recipes.sequences import SequenceRecipe
from feedline.media.image import Pixels
from feedline.plan.plan import resolved
from feedline.sources.files.listing import IMAGE_SUFFIXES
from feedline.sources.layouts.tables.unlabelled import is_table, open_rows
from feedline.sources.layouts.videos.finder import VideoFinder
from feedline.sources.layouts.videos.layout import Videos
from feedline.sources.layouts.videos.record import DecodedVideo, VideoRecord, video_at
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.sources.layouts.videos.user_videos import as_frames
from feedline.sources.source import Source
from feedline.sources.subset import SourceSubset
from feedline.sources.user_dataset import Numbers
from feedline.storage.path import absolute
from feedline.tools.predict.inputs import Input, inputs_of
from feedline.tools.predict.result import Result
from feedline.tools.read_through import read_through
from feedline.tools.saved_model import SavedModel
from feedline.tools.table import Row, one_pass
from feedline.training.task import Task

FEW = 8  # videos, for which starting workers is not worth while


class _Videos(Source[VideoRecord]):
    """A record for each video file, folder of frames and array."""

    is_labelled = False

    def __init__(self, inputs: Sequence[Input]) -> None:
        self._inputs, self.ids = inputs, Numbers(len(inputs))

    def __getitem__(self, index: int) -> VideoRecord:
        if file := self.file(index):
            return video_at(self.ids[index], file)
        return DecodedVideo(self.ids[index], np.asarray(self._inputs[index].array))

    def file(self, index: int) -> str | None:
        return self._inputs[index].file


def expand_videos(given: Any, number: int, options: dict[str, Any]) -> Iterator[Input]:
    """`given` is a `located` path or frames. `options` are a table's `images` and `columns`."""
    if not isinstance(given, Path):
        yield Input(None, array=as_frames(given, f"Input {number}"))
    elif not given.is_dir() and not given.name.lower().endswith(VIDEO_SUFFIXES) and is_table(given):
        yield from inputs_of(open_rows(given, **options, finder=VideoFinder), "video")
    elif options:
        raise FeedlineError(f"`{listing(options)}` is for tables, which {given} is not.")
    elif given.name.lower().endswith(IMAGE_SUFFIXES) and not given.is_dir():
        raise FeedlineError(f"{given} is a picture; this model takes videos, or folders of frames.")
    elif given.is_dir():
        names = (videos := Videos(root := absolute(given), None)).ids
        for at, name in enumerate(names):
            inside = videos.file(at).removeprefix(str(root))
            yield Input(f"{given}{inside}", name)
    else:
        yield Input(str(given), given.name)


def predict_videos(
    model: SavedModel, task: Task, inputs: Sequence[Input], workers: int | None, rows: bool
) -> Iterator[Result]:
    """A result for each video, in the order given, and with `rows` its row of a table."""
    videos = _Videos([each for each in inputs if not each.fault])
    wanted = model.recipe.pieces(resolved(model.plan(model.card.transforms)).validation.transforms)
    with contextlib.closing(_clips(model, task, videos, workers, rows)) as found:
        runs = ((index, list(run)) for index, run in groupby(found, itemgetter(0)))
        indices, ahead = iter(range(len(videos))), next(runs, None)
        for given in inputs:
            if given.fault:
                yield Result(given.place | {"error": given.fault})
                continue
            index, clips = next(indices), []
            if ahead and ahead[0] == index:
                clips, ahead = ahead[1], next(runs, None)
            if len(clips) != wanted:
                yield Result(given.place | {"error": _fault(videos[index])})
                continue
            fields = given.place | task.join_predictions([clip[1] for clip in clips])
            row = None
            if rows:
                row = task.join_rows([c[2] for c in clips]) if clips[1:] else clips[0][2]
            yield Result(
                fields, given.name, row=row, drawn=partial(_drawn, model, videos[index], fields)
            )


def _clips(
    model: SavedModel, task: Task, videos: _Videos, workers: int | None, rows: bool
) -> Generator[tuple[int, dict[str, Any], Row]]:
    """Each sound clip's video, prediction and row."""
    if not len(videos):
        return
    subset = SourceSubset("input", videos, np.zeros(0, np.int64))
    workers = 0 if workers is None and len(videos) <= FEW else workers
    with model.loader(subset, workers, model.card.transforms) as loader:
        for batch in loader:
            with torch.no_grad(), one_pass(model.module) if rows else contextlib.nullcontext():
                found = model.predict(task, batch)
                table = task.table_rows(model.module, batch, False) if rows else [{}] * len(found)
            numbers = (int(id_.partition(":")[2]) for id_ in batch.ids)
            yield from zip(numbers, found, table, strict=True)


def _drawn(model: SavedModel, video: VideoRecord, fields: dict[str, Any]) -> Pixels | None:
    recipe = model.recipe
    assert isinstance(recipe, SequenceRecipe)
    picture = recipe.draw_record(video, fields, model.card.classes)
    return None if picture is None else np.asarray(picture)


def _fault(video: VideoRecord) -> str:
    try:
        read_through(video)
    except BadRecordError as error:
        return error.reason if error.file == video.file else str(error)
    return "it could not be decoded"
