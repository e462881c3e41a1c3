"""Using a trained model."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from feedline.errors import FeedlineError, listing
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.workers.transfer import find_device
from feedline.tools.predict.result import Result
from feedline.tools.predict.sequences import predict_sequences
from feedline.tools.predict.stills import predict_stills
from feedline.tools.saved_model import SavedModel, open_model


class Model:
    """A trained model, as `load_model` gives it."""

    def __init__(self, saved: SavedModel) -> None:
        self._saved = saved
        self.classes: list[str] = list(saved.card.classes)
        #: The network, in evaluation mode. It takes floats normalised by its `mean` and `std`.
        self.module: nn.Module = saved.module

    def predict(
        self, inputs: Any, *, threshold: float | None = None, workers: int = 0, **options: Any
    ) -> list[dict[str, Any]]:
        """A dict for each picture, clip or scene. That of a bad file has an `error`.

        Args:
            inputs: A file, a folder, a Pillow image or uint8 RGB [H, W, 3]; or several.
            threshold: The lowest score of a detector's boxes; by default 0.25.
            workers: Processes that decode.
            options: For videos and scenes, a source's keys, such as `masks`.
        """
        one = isinstance(inputs, str | os.PathLike) or getattr(inputs, "ndim", 4) < 4
        several = [inputs] if one or not hasattr(inputs, "__iter__") else list(inputs)
        return [each.fields for each in results(self._saved, several, threshold, workers, options)]

    def __repr__(self) -> str:
        return f"Model({self._saved.card.model!r}, task={self._saved.card.task!r})"


def load_model(
    path: str | os.PathLike[str],
    *,
    best: bool = False,
    device: str | torch.device | None = None,
    trust_code: bool = False,
) -> Model:
    """Load a model file, or the last or `best` model of a run's folder.

    A file that names a model, task or transform of the user's own needs `trust_code`.
    """
    return Model(open_model(Path(path), best, trust_code, find_device(device)))


def results(
    model: SavedModel,
    inputs: Sequence[Any],
    threshold: float | None,
    workers: int | None,
    options: dict[str, Any],
) -> Iterator[Result]:
    """What `Model.predict` gives, as it comes."""
    inputs = [Path(x).expanduser() if isinstance(x, str | os.PathLike) else x for x in inputs]
    for path in inputs:
        if isinstance(path, Path) and not path.exists():
            raise FeedlineError(f"{path} does not exist.")
    options = {key: value for key, value in options.items() if value is not None}
    task = model.task()
    if threshold is not None:
        if not hasattr(task, "threshold"):
            raise FeedlineError(f"`threshold` is for detectors, but {model.file} is none.")
        task.threshold = threshold
    if not isinstance(model.recipe, ImageRecipe):
        return predict_sequences(model, task, inputs, workers, options)
    if options:
        raise FeedlineError(f"`{listing(options)}` does not apply to a model for {model.data}.")
    return predict_stills(model, task, inputs, workers)
