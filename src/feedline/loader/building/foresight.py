"""Which files a sample will read, known before any is read."""

from collections.abc import Sequence
from typing import Any

from numpy.random import Generator

from feedline.loader.building.sample import Draws
from feedline.loader.recipes.recipe import Recipe
from feedline.transforms.mixing import Cutmix, Mixup
from feedline.transforms.mosaic import Mosaic

_MOST_PARTNERS = 32  # that are read ahead for one sample


def files_of_sample(
    recipe: Recipe, transforms: Sequence[Any], records: Draws, rng: Generator
) -> list[str]:
    """`rng` is as the sample's transforms will get it."""
    try:
        if recipe.chooser:
            return recipe.chosen_files(records.own(), transforms[0], rng)
        found = records.foreseen(min(_partners(transforms, rng), _MOST_PARTNERS))
        return [file for subset, record, key in found for file in subset.files(record, key)]
    except Exception:  # the sample itself will meet the same, and deal with it
        return []


def _partners(transforms: Sequence[Any], rng: Generator) -> int:
    """The most that the sample draws. Only the first transform's chance is known beforehand."""
    total, is_mosaic = 0, None
    for at, transform in enumerate(transforms):
        if not (own := getattr(transform, "partners", 0)) or not transform.p:
            continue
        happens = at > 0 or rng.random() < transform.p
        if isinstance(transform, Mosaic):
            is_mosaic = happens or total > 0
        if isinstance(transform, Mosaic | Mixup | Cutmix):  # theirs go through the earlier ones
            total += happens * own * (1 + total)
        elif is_mosaic is not False:
            total += happens * own
    return total
