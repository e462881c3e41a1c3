"""Several crops of one picture, from one decode."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from numpy.random import Generator
from numpy.typing import NDArray

from feedline.geometry.affine import Size
from feedline.geometry.picture_layer import PictureLayer, SharedPicture
from feedline.geometry.tile import IMAGES
from feedline.geometry.view import Targets, Transform, View
from feedline.loader.recipes.pipeline import Pipeline
from feedline.loader.recipes.recipe import Rows
from feedline.transforms.custom import Custom

_PREFIX = "crops/"  # of a group's name among the batch's arrays


class Group(NamedTuple):
    """A group of crops at one step."""

    name: str
    count: int  # type: ignore[assignment]
    size: Size
    early: Sequence[Transform]  #: those before the first of the user's, which needs pixels
    late: Sequence[Transform]

    @staticmethod
    def of(name: str, count: int, size: Size, transforms: Sequence[Transform]) -> "Group":
        own = (at for at, transform in enumerate(transforms) if isinstance(transform, Custom))
        first = next(own, len(transforms))
        return Group(name, count, size, transforms[:first], transforms[first:])


def paint_crops(pipeline: Pipeline, groups: Sequence[Group], rng: Generator, rows: Rows) -> Targets:
    """Paint every crop of the pipeline's record into the batch, and give the first's targets."""
    whole = pipeline.run((), rng)
    layer = whole.layers[IMAGES]
    assert isinstance(layer, PictureLayer)
    picture = SharedPicture(layer.picture)
    layers = {IMAGES: layer._replace(picture=picture)}
    drawn = []
    for group in groups:
        context = pipeline.at_size(group.size)
        start = View.of(whole.size, layers, whole.targets, context)
        out = rows(_PREFIX + group.name, (group.count, *group.size, 3), "uint8")
        for crop in out:
            view = _through(group.early, start, rng)
            drawn.append((view if group.late else context.fit(view, rng), group.late, crop))
    picture.expect([(tile, view.size) for view, _, _ in drawn for tile in view.tiles])
    targets = []
    for view, late, crop in drawn:
        view = view.context.fit(_through(late, view, rng), rng)
        view.paint(crop)
        targets.append(view.targets)
    return targets[0]


def copy_first_crop(group: Group, rows: Rows) -> None:
    """Into `images`, which as a slice would have gaps, and change when the crops are changed."""
    crops = rows(_PREFIX + group.name, (group.count, *group.size, 3), "uint8")
    rows(IMAGES, crops.shape[1:], crops.dtype)[...] = crops[0]


def pop_crops(groups: Sequence[Group], arrays: dict[str, NDArray[Any]]) -> dict[str, torch.Tensor]:
    """Take the groups out of a batch's `arrays`, as `Batch.crops`."""
    return {
        group.name: torch.from_numpy(arrays.pop(_PREFIX + group.name)).movedim(-1, -3)
        for group in groups
    }


def _through(transforms: Sequence[Transform], view: View, rng: Generator) -> View:
    for transform in transforms:
        view = transform(view, rng)
    return view
