"""The data side of multi-label classification."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image

from feedline.errors import listing
from feedline.loader.recipes.batch import Batch
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.recipes.recipe import Defaults, Sample
from feedline.targets.values import Labels
from feedline.transforms.spatial import Resize


@dataclass(kw_only=True, eq=False)
class MultilabelBatch(Batch):
    targets: torch.Tensor  #: float32 [B, classes]: 0 or 1, or shares in a stage that mixes


class MultilabelRecipe(ImageRecipe):
    kind = "multilabel"
    targets = (Labels,)
    batch = MultilabelBatch
    fit = Resize()
    is_detailed = False
    mistakes_note = "The wrong answers that the model was surest of. Some may be wrong labels."

    def defaults(self, model: str | None) -> Defaults:
        """Nothing is cropped, since a class may show anywhere."""
        return Defaults((224, 224), ["resize", "flip"], ["resize"])

    def draw_sample(self, picture: Image.Image, batch: Any, at: int, classes: Sequence[str]) -> str:
        names = [
            name if share > 0.995 else f"{share:.0%} {name}"
            for name, share in zip(classes, batch.targets[at].tolist(), strict=True)
            if share >= 0.005
        ]
        return listing(names, 8) or "no class"

    def draw_prediction(
        self, picture: Image.Image, prediction: Mapping[str, Any], classes: Sequence[str]
    ) -> None:
        from feedline.tasks.common.annotating import draw_lines

        scores = prediction["scores"]
        lines = {name: f"{name} {scores[name]:.0%}" for name in prediction["labels"]}
        draw_lines(picture, lines, classes)

    def draw_mistake(
        self, sample: Sample, mistake: Mapping[str, Any], classes: Sequence[str], longest: int
    ) -> tuple[None, str]:
        parts = (
            f"{word} {listing((f'{name} ({score or 0:.0%})' for name, score in found.items()), 3)}"
            for word in ("missed", "added")
            if (found := mistake[word])
        )
        return None, "; ".join(parts)
