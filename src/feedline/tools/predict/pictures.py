"""Saving predictions as pictures and videos."""

import contextlib
import re
from collections.abc import Callable
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from feedline.loader.recipes.images import ImageRecipe
from feedline.media.image import Pixels
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.system.atomic import replacing, writing
from feedline.tools.predict.result import Result
from feedline.tools.predict.video import writing_video
from feedline.tools.saved_model import SavedModel

MARK = ".predicted"  # in every name, so that no picture of the user's is ever written over


class Pictures(contextlib.ExitStack):
    """Writes under `folder`, in the arrangement that the inputs had. Leaving it ends a video.

    Without `frames`, a video file gives only a video.
    """

    def __init__(self, folder: Path, model: SavedModel, frames: bool = True) -> None:
        super().__init__()
        self._folder, self._model, self._frames = folder.expanduser(), model, frames
        self._owners: dict[Path, str] = {}
        self._latest: tuple[Path | None, int] = None, 0  #: the video being written, and its frame
        self._add: Callable[[int, Pixels], None]

    def save(self, result: Result) -> dict[str, Any]:
        """What was written: the `pictures`, annotated or made by the model, and their `video`."""
        fields = result.fields
        if "frames" in fields:
            return self._save_clip(result)
        if result.drawn and (drawn := result.drawn()) is not None:
            return {"pictures": [_write(Path(f"{self._place(result)}.jpg"), drawn, quality=92)]}
        if result.pixels is None:
            return {}
        picture, recipe = Image.fromarray(result.pixels()), self._model.recipe
        assert isinstance(recipe, ImageRecipe)
        recipe.draw_prediction(picture, fields, self._model.card.classes)
        place, frame, pixels = self._place(result), fields.get("frame"), np.asarray(picture)
        video = {} if frame is None else self._add_frame(result, frame, pixels)
        if video and not self._frames:
            return video
        file = Path(f"{place}.jpg") if frame is None else place / f"{frame:05d}.jpg"
        written = [_write(file, pixels, quality=92)]
        for name, value in fields.items():  # a mask, as the values that it holds
            if isinstance(value, np.ndarray) and (value.ndim, value.dtype) == (2, np.uint8):
                written.append(_write(file.with_suffix(f".{name}.png"), value))
        return {"pictures": written} | video

    def _save_clip(self, result: Result) -> dict[str, Any]:
        fields, folder, video = result.fields, self._place(result), {}
        numbers, cameras = fields["frame_indices"], fields.get("camera_indices", ())
        if not cameras and fields["file"].lower().endswith(VIDEO_SUFFIXES):
            for number, pixels in zip(numbers, fields["frames"], strict=True):
                video = self._add_frame(result, number, pixels)
        if video and not self._frames:
            return video
        names = [f"{number:05d}" for number in numbers]
        if any(cameras):
            names = [f"{name}-camera{n}" for name, n in zip(names, cameras, strict=True)]
        frames = zip(names, fields["frames"], strict=True)
        return {"pictures": [_write(folder / f"{n}.png", pixels) for n, pixels in frames]} | video

    def _add_frame(self, result: Result, number: int, pixels: Pixels) -> dict[str, str]:
        file = Path(f"{self._place(result)}.mp4")
        if file != self._latest[0] or number <= self._latest[1]:
            self.close()
            self._add = self.enter_context(writing_video(file, result.fields["file"]))
        self._latest = file, number
        self._add(number, pixels)
        return {"video": str(file)}

    def _place(self, result: Result) -> Path:
        """Inputs of one name, such as a/1.jpg and b/1.png, are told apart by a number."""
        # The name may be a table's cell or an archive's member, which can say anything.
        parts = [part for part in re.split(r"[/\\\0]", result.name) if part.strip(".")] or ["_"]
        parts = [f"_{part[2:]}" if Path(part).drive else part for part in parts]
        file, stem = result.fields["file"], self._folder.joinpath(*parts).with_suffix("")
        tags = chain([""], (f"-{number}" for number in count(2)))
        places = (Path(f"{stem}{tag}{MARK}") for tag in tags)
        return next(place for place in places if self._owners.setdefault(place, file) == file)


def _write(file: Path, pixels: Pixels, **settings: Any) -> str:
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file, durable=False) as stream:
        Image.fromarray(pixels).save(stream, "PNG" if file.suffix == ".png" else "JPEG", **settings)
    return str(file)
