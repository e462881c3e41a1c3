"""The data side of classification."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image

from feedline.loader.recipes.batch import Batch
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.recipes.recipe import Defaults, Sample
from feedline.targets.label import Label
from feedline.transforms.spatial import CenterCrop


@dataclass(kw_only=True, eq=False)
class ClassifyBatch(Batch):
    labels: torch.Tensor  #: int64 [B], each sample's own record's class
    targets: torch.Tensor  #: `labels`, or float32 [B, classes] in a stage that mixes


class ClassifyRecipe(ImageRecipe):
    kind = "labels"
    targets = (Label,)
    batch = ClassifyBatch
    fit = CenterCrop()
    is_detailed = False
    mistakes_note = "The wrong answers that the model was surest of. Some may be wrong labels."

    def defaults(self, model: str | None) -> Defaults:
        return Defaults((224, 224), ["random_resized_crop", "flip"], ["center_crop"])

    def draw_sample(self, picture: Image.Image, batch: Any, at: int, classes: Sequence[str]) -> str:
        return shares_caption(batch, at, classes)

    def draw_prediction(
        self, picture: Image.Image, prediction: Mapping[str, Any], classes: Sequence[str]
    ) -> None:
        from feedline.tasks.common.annotating import annotate

        annotate(picture, prediction, classes)

    def draw_mistake(
        self, sample: Sample, mistake: Mapping[str, Any], classes: Sequence[str], longest: int
    ) -> tuple[None, str]:
        return None, mistake_caption(mistake)


def shares_caption(batch: ClassifyBatch, at: int, classes: Sequence[str]) -> str:
    """A sample's class, or after mixing its classes with their shares."""
    if batch.targets.ndim == 1:
        return classes[int(batch.labels[at])]
    shares = sorted(zip(batch.targets[at].tolist(), classes, strict=True), reverse=True)
    return " + ".join(
        name if share > 0.995 else f"{share:.0%} {name}" for share, name in shares if share >= 0.005
    )


def mistake_caption(mistake: Mapping[str, Any]) -> str:
    return f"{mistake['label']}, taken for {mistake['guess']} ({mistake['confidence'] or 0:.0%})"
