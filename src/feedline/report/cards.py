"""Each sample of a batch as a picture with a caption."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

from PIL import Image

from feedline.errors import FeedlineError
from feedline.loader.building.builder import LocalBuffer
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.recipes.recipe import Recipe
from feedline.loader.recipes.sequences import SequenceRecipe
from feedline.media.picture import MediaStore
from feedline.order.stream import Draw
from feedline.report.drawing import sized


class Card(NamedTuple):
    picture: Image.Image
    label: str
    id: str


def make_aside(builder: PlanBatchBuilder, step: int, draws: Sequence[Draw]) -> Any:
    """A batch of `draws`, made without touching the cache or reporting bad records."""
    aside = copy.copy(builder)
    aside.store = MediaStore()
    made = aside.make(step, draws, LocalBuffer())
    if made.batch is None:
        raise FeedlineError(f"No record of this batch can be decoded: {made.bad[0].message}")
    return made.batch


def cards(recipe: Recipe, batch: Any, classes: Sequence[str], most: int) -> list[Card]:
    """No image or frame is drawn longer than `most` pixels."""

    def draw(at: int) -> tuple[Image.Image, str]:
        if isinstance(recipe, SequenceRecipe):
            return recipe.draw_strip(batch, at, most)
        assert isinstance(recipe, ImageRecipe)
        least, longest = (288, most) if recipe.is_detailed else (192, min(most, 320))
        picture = sized(batch.images[at].movedim(0, -1).numpy(), min(most, least), longest)
        return picture, recipe.draw_sample(picture, batch, at, classes)

    return [Card(*draw(at), id_) for at, id_ in enumerate(batch.ids)]
