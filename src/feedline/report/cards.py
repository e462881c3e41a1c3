"""Each sample of a batch as a picture with a caption."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

from PIL import Image
from torch import Tensor

from feedline.errors import FeedlineError
from feedline.loader.building.builder import LocalBuffer
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.recipes.recipe import Recipe
from feedline.loader.recipes.sequences import SequenceRecipe
from feedline.media.picture import MediaStore
from feedline.order.stream import Draw
from feedline.report.drawing import PAPER, sized

CROPS_WIDTH, GAP = 400, 2  # pixels: of all crops of a picture at most, and between them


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


def cards(
    recipe: Recipe, batch: Any, classes: Sequence[str], most: int, crops: bool = False
) -> list[Card]:
    """No image or frame is drawn longer than `most` pixels. With `crops`, those stand for it."""

    def draw(at: int) -> tuple[Image.Image, str]:
        if isinstance(recipe, SequenceRecipe):
            return recipe.draw_strip(batch, at, most, classes)
        assert isinstance(recipe, ImageRecipe)
        least, longest = (288, most) if recipe.is_detailed else (192, min(most, 320))
        picture = sized(batch.images[at].movedim(0, -1).numpy(), min(most, least), longest)
        caption = recipe.draw_sample(picture, batch, at, classes)
        if crops:
            picture = _side_by_side([group[at] for group in batch.crops.values()], most)
        return picture, caption

    return [Card(*draw(at), id_) for at, id_ in enumerate(batch.ids)]


def _side_by_side(groups: Sequence[Tensor], most: int) -> Image.Image:
    """Groups of [count, 3, H, W], each in rows of its own and all at one scale."""
    width = min(most, CROPS_WIDTH)
    scale = (width - GAP) // 2 / max(max(group.shape[-2:]) for group in groups)
    placed, top = [], 0
    for group in groups:
        side = max(1, int(scale * max(group.shape[-2:])))
        crops = [sized(crop.movedim(0, -1).numpy(), side, side) for crop in group]
        across, down = (each + GAP for each in crops[0].size)
        columns = (width + GAP) // across
        for number, crop in enumerate(crops):
            row, column = divmod(number, columns)
            placed.append((crop, (column * across, top + row * down)))
        top += down * -(-len(crops) // columns)
    picture = Image.new("RGB", (width, top - GAP), PAPER)
    for crop, corner in placed:
        picture.paste(crop, corner)
    return picture
