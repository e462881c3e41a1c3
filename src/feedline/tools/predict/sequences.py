"""Running a model of several frames over videos or scenes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feedline.errors import BadRecordError, FeedlineError
from feedline.loader.recipes.sequences import SequenceRecipe
from feedline.sources.recognition import find_layout, open_split, splits_of
from feedline.sources.subset import SourceSubset
from feedline.tools.predict.result import Result, failure
from feedline.tools.read_through import read_through
from feedline.tools.saved_model import SavedModel
from feedline.training.task import Task


def predict_sequences(
    model: SavedModel,
    task: Task,
    inputs: Sequence[Any],
    workers: int | None,
    options: dict[str, Any],
) -> Iterator[Result]:
    """A result for each sample that validation would make. `options` are a source's keys."""
    recipe = model.recipe
    assert isinstance(recipe, SequenceRecipe)
    transforms = recipe.for_prediction(model.card.transforms, options)
    for path in inputs:
        if not isinstance(path, Path):
            raise FeedlineError(
                f"A model for {model.data} takes paths of {recipe.kind}, not arrays."
            )
        layout = find_layout(path.absolute(), kind=recipe.kind)
        splits: list[str | None] = [*splits_of(layout, path.absolute(), options)]
        for split in splits or [None]:
            source = open_split(layout, path.absolute(), split, "val", options)
            subset = SourceSubset("input", source, np.zeros(0, np.int64))
            numbers = {subset.id(index): index for index in range(len(subset))}
            with model.loader(subset, workers, transforms) as loader:
                for batch in loader:
                    for id_, prediction in zip(batch.ids, model.predict(task, batch), strict=True):
                        file, name = subset.file(numbers[id_]), source.ids[numbers[id_]]
                        yield Result({"file": file} | prediction, name)
            for record in source if loader.skipped else ():
                try:
                    read_through(record)
                except BadRecordError as error:
                    yield failure(error.file, error.reason)
