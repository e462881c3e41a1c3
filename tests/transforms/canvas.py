"""Running a plan's transforms on pictures that are in memory."""

from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image

from feedline.loader.recipes.pipeline import Pipeline
from feedline.loader.recipes.recipe import Sample
from feedline.media.picture import MediaStore
from feedline.plan.tasks import recipe_of
from feedline.plan.transform_list import build_transforms
from feedline.sources.record import Record
from feedline.sources.subset import SourceSubset
from feedline.system.seeding import own_generators

RECIPE = recipe_of("classify")
SUBSET = SourceSubset("drawn", SimpleNamespace(is_labelled=True), np.arange(9))


def photo(height=60, width=80, seed=0):
    """Smooth colours that leave out the darkest and the lightest levels."""
    coarse = np.random.default_rng(seed).integers(30, 220, (6, 8, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BILINEAR))


def plain(colour, height=40, width=40):
    return np.full((height, width, 3), colour, np.uint8)


def views(pixels, entries, size=None, count=1, partners=()):
    """`count` draws. The picture has label 0, and the `partners` that take turns 1, 2, …"""
    transforms = build_transforms(entries, RECIPE, Path.cwd(), "transforms")
    own, *others = (
        Sample(Record(f"{label}.png", each, label=label), SUBSET, label, True)
        for label, each in enumerate([pixels, *partners])
    )
    made = []
    with own_generators():
        for seed in range(count):
            rng, turns = np.random.default_rng(seed), cycle(others)
            pipeline = Pipeline(
                RECIPE, size or pixels.shape[:2], 9, MediaStore(), own, turns.__next__
            )
            made.append(pipeline.fit(pipeline.run(transforms, rng), rng))
    return made


def rendered(pixels, entries, size=None):
    return views(pixels, entries, size)[0].render()


def distance(one, other):
    """Per value, in levels."""
    return np.abs(np.asarray(one, float) - np.asarray(other, float))
