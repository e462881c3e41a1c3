"""Saving predictions as pictures."""

from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from feedline.loader.recipes.images import ImageRecipe
from feedline.media.image import Pixels
from feedline.system.atomic import replacing, writing
from feedline.tools.predict.result import Result
from feedline.tools.saved_model import SavedModel

MARK = ".predicted"  # in every name, so that no picture of the user's is ever written over


class Pictures:
    """Writes under `folder`, in the arrangement that the inputs had."""

    def __init__(self, folder: Path, model: SavedModel) -> None:
        self._folder, self._model = folder.expanduser(), model
        self._owners: dict[Path, str] = {}

    def save(self, result: Result) -> list[str]:
        """The files written: an annotated picture, or the frames that the model made."""
        fields = result.fields
        if "frames" in fields:
            folder = self._place(result)
            names = [f"{frame:05d}" for frame in fields["frame_indices"]]
            if any(cameras := fields.get("camera_indices", ())):
                names = [f"{name}-camera{n}" for name, n in zip(names, cameras, strict=True)]
            frames = zip(names, fields["frames"], strict=True)
            return [_write(folder / f"{name}.png", pixels) for name, pixels in frames]
        if result.pixels is None:
            return []
        place, frame = self._place(result), fields.get("frame")
        file = Path(f"{place}.jpg") if frame is None else place / f"{frame:05d}.jpg"
        picture, recipe = Image.fromarray(result.pixels()), self._model.recipe
        assert isinstance(recipe, ImageRecipe)
        recipe.draw_prediction(picture, fields, self._model.card.classes)
        written = [_write(file, np.asarray(picture), quality=92)]
        for name, value in fields.items():  # a mask, as the values that it holds
            if isinstance(value, np.ndarray) and (value.ndim, value.dtype) == (2, np.uint8):
                written.append(_write(file.with_suffix(f".{name}.png"), value))
        return written

    def _place(self, result: Result) -> Path:
        """Inputs of one name, such as a/1.jpg and b/1.png, are told apart by a number."""
        file, stem = result.fields["file"], self._folder / result.name.with_suffix("")
        tags = chain([""], (f"-{number}" for number in count(2)))
        places = (Path(f"{stem}{tag}{MARK}") for tag in tags)
        return next(place for place in places if self._owners.setdefault(place, file) == file)


def _write(file: Path, pixels: Pixels, **settings: Any) -> str:
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file, durable=False) as stream:
        Image.fromarray(pixels).save(stream, "PNG" if file.suffix == ".png" else "JPEG", **settings)
    return str(file)
