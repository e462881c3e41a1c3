"""Using a trained model."""

import os
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from feedline.errors import FeedlineError, listing
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.workers.store import parse_bytes
from feedline.loader.workers.transfer import find_device
from feedline.storage.state import opening
from feedline.tools.predict.inputs import expand, located
from feedline.tools.predict.result import Result
from feedline.tools.predict.sequences import predict_sequences
from feedline.tools.predict.stills import Stills, predict_stills
from feedline.tools.predict.whole_videos import expand_videos, predict_videos
from feedline.tools.saved_model import SavedModel, one_range, open_model
from feedline.tools.table import require_table, writing_table


class Model:
    """A trained model, as `load_model` gives it."""

    def __init__(self, saved: SavedModel) -> None:
        self._saved = saved
        self.classes: list[str] = list(saved.card.classes)
        #: The network, in evaluation mode. It takes floats normalised by its `mean` and `std`.
        self.module: nn.Module = saved.module

    def predict(
        self,
        inputs: Any,
        *,
        threshold: float | None = None,
        workers: int = 0,
        disk_cache: str | int | None = None,
        **options: Any,
    ) -> list[dict[str, Any]]:
        """A dict for each picture, video, clip or scene. That of a bad file has an `error`.

        Args:
            inputs: The path or URL of a file, folder, archive, table or shards; a Pillow image or
                uint8 RGB [H, W, 3], or a video to classify as [T, H, W, 3]; or several of those.
            threshold: The lowest score of a box (0.25), or of one of several labels (0.5).
            workers: Processes that decode.
            disk_cache: As the loader's.
            options: A source's keys: `range`, a table's `images` and `columns`, or for videos and
                scenes others, such as `masks`.
        """
        axes = 4 if _takes_whole_videos(self._saved) else 3
        one = isinstance(inputs, str | os.PathLike) or getattr(inputs, "ndim", axes + 1) <= axes
        several = [inputs] if one or not hasattr(inputs, "__iter__") else list(inputs)
        with opening(parse_bytes(disk_cache, "disk_cache")):
            found = results(self._saved, several, threshold, workers, options)
            return [each.fields for each in found]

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
    csv: Path | None = None,
) -> Generator[Result]:
    """What `Model.predict` gives, as it comes. `csv` is written once all have been taken."""
    inputs = [located(x) if isinstance(x, str | os.PathLike) else x for x in inputs]
    options = {key: value for key, value in options.items() if value is not None}
    task, has_stills = model.task(threshold), isinstance(model.recipe, ImageRecipe)
    if not (has_stills or _takes_whole_videos(model)):
        if csv:
            raise FeedlineError(f"--csv is for single pictures, which {model.data} does not take.")
        yield from predict_sequences(model, task, inputs, workers, options)
        return
    if csv:
        require_table(task, csv, [each for each in inputs if isinstance(each, Path)])
    if others := options.keys() - {"images", "columns", *["range"] * has_stills}:
        raise FeedlineError(f"`{listing(others)}` does not apply to a model for {model.data}.")
    if has_stills:
        range_ = one_range(model.card.ranges, options.pop("range", None))
        listed = [x for at, given in enumerate(inputs) for x in expand(given, at, range_, options)]
        found = predict_stills(model, task, Stills(listed, range_), workers, rows=bool(csv))
    else:
        listed = [x for at, given in enumerate(inputs) for x in expand_videos(given, at, options)]
        found = predict_videos(model, task, listed, workers, rows=bool(csv))
    if not csv:
        yield from found
        return
    has_frames = any(each.frames for each in listed)
    with writing_table(csv, ["file", "frame"] if has_frames else ["file"]) as add:
        for result in found:
            fields = result.fields
            place = {"file": fields.get("id", fields["file"])}
            add(place | ({"frame": fields.get("frame")} if has_frames else {}) | (result.row or {}))
            yield result


def _takes_whole_videos(model: SavedModel) -> bool:
    return model.recipe.kind == "video_labels"
