"""Pictures with their captions, if they have any."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image

from feedline.loader.recipes.batch import Batch
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.recipes.recipe import Defaults
from feedline.targets.captions import Captions
from feedline.transforms.spatial import CenterCrop


@dataclass(kw_only=True, eq=False)
class UnlabelledBatch(Batch):
    captions: list[list[str]]  #: all of each picture's, which may be none


class UnlabelledRecipe(ImageRecipe):
    kind = "images"
    targets = (Captions,)
    batch = UnlabelledBatch
    fit = CenterCrop()
    is_detailed = False

    def defaults(self, model: str | None) -> Defaults:
        return Defaults((224, 224), ["random_resized_crop", "flip"], ["center_crop"])

    def draw_sample(self, picture: Image.Image, batch: Any, at: int, classes: Sequence[str]) -> str:
        first, *others = batch.captions[at] or [""]
        return f"{first} (and {len(others)} more)" if others else first
