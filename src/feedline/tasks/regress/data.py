"""The data side of regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from feedline.errors import FeedlineError, listing
from feedline.loader.recipes.batch import Batch
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.recipes.recipe import Defaults, Sample
from feedline.sources.subset import SourceSubset
from feedline.targets.values import Values
from feedline.transforms.spatial import Resize


@dataclass(kw_only=True, eq=False)
class RegressBatch(Batch):
    targets: torch.Tensor  #: float32 [B, columns], in the table's units


class RegressRecipe(ImageRecipe):
    kind = "values"
    targets = (Values,)
    batch = RegressBatch
    fit = Resize()
    is_detailed = False
    mistakes_note = (
        "The largest errors, relative to each column's spread. Some may be wrong labels."
    )

    def defaults(self, model: str | None) -> Defaults:
        """A crop may change a count or a size, and a mirror an angle."""
        return Defaults((224, 224), ["resize"], ["resize"])

    def for_sources(self, subsets: Sequence[SourceSubset]) -> "RegressRecipe":
        """Unlike a class, a number that a source does not give cannot be taken as 0."""
        labelled = [subset for subset in subsets if subset.source.is_labelled]
        count = max((subset.class_numbers.max(initial=0) + 1 for subset in labelled), default=0)
        for subset in labelled:
            numbers = subset.class_numbers
            if not np.array_equal(np.sort(numbers[numbers >= 0]), np.arange(count)):
                raise FeedlineError(
                    f'every source must give each column once, but those of "{subset.name}" are '
                    f"{listing(subset.source.classes)}. `rename` gives a column another name, or "
                    "drops it with null."
                )
        return self

    def draw_sample(self, picture: Image.Image, batch: Any, at: int, classes: Sequence[str]) -> str:
        values = zip(classes, batch.targets[at].tolist(), strict=True)
        return listing((f"{name} {_short(value)}" for name, value in values), 6)

    def draw_prediction(
        self, picture: Image.Image, prediction: Mapping[str, Any], classes: Sequence[str]
    ) -> None:
        from feedline.tasks.common.annotating import draw_lines

        lines = {name: f"{name} {_short(value)}" for name, value in prediction["values"].items()}
        draw_lines(picture, lines, classes)

    def draw_mistake(
        self, sample: Sample, mistake: Mapping[str, Any], classes: Sequence[str], longest: int
    ) -> tuple[None, str]:
        truth, guess = (_short(mistake[key]) for key in ("truth", "guess"))
        return None, f"{mistake['column']} {truth}, taken for {guess}"


def _short(value: float | None) -> str:
    """`value` is None where it was not finite."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
