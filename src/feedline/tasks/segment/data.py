"""The data side of segmentation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from feedline.errors import FeedlineError
from feedline.geometry.view import Targets, Transform
from feedline.loader.recipes.batch import Batch
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.recipes.recipe import Defaults, Recipe, Sample
from feedline.media.class_mask import IGNORE
from feedline.sources.subset import SourceSubset
from feedline.targets.mask import Mask
from feedline.targets.original import Original
from feedline.tasks.segment.windows import Window, Windows
from feedline.transforms.spatial import RandomCrop


@dataclass(kw_only=True, eq=False)
class SegmentBatch(Batch):
    masks: torch.Tensor  #: uint8 [B, H, W] of classes; 255 is ignored. None in `predict`
    originals: list[Original | None]  #: in validation; `truth` is the mask at its own size
    window: Window | None  #: with `val_window`, under which a batch is one picture of any size


class SegmentRecipe(ImageRecipe):
    kind = "masks"
    targets = (Mask,)
    batch = SegmentBatch
    keeps_originals = True
    own_transforms: ClassVar[Mapping[str, type]] = {"windows": Windows}
    refusals: ClassVar[Mapping[str, str]] = {"mixup": "a pixel has one class; use cutmix"}
    mistakes_note = "The pictures with the most wrong pixels: the truth, and under it the model's."

    def defaults(self, model: str | None) -> Defaults:
        crop = {"random_resized_crop": {"scale": [0.25, 1.0]}}
        return Defaults((512, 512), [crop, "flip"], ["letterbox"])

    def for_sources(self, subsets: Sequence[SourceSubset]) -> Recipe:
        for subset in subsets:
            if len(subset.class_numbers) > IGNORE or (subset.class_numbers >= IGNORE).any():
                raise FeedlineError(
                    f"With {subset.name} there are more than the {IGNORE} classes that a mask can "
                    "hold; join or drop some with `rename`."
                )
        return self

    def windows(self, settings: dict[str, Any], trained: Sequence[Transform]) -> Any:
        crop = next((each for each in trained if isinstance(each, RandomCrop)), RandomCrop())
        if not (settings["short_side"] or crop.scale[0] <= 1 <= crop.scale[1]):
            raise FeedlineError(
                f"training scales pictures by {list(crop.scale)}, so say at which `short_side` "
                "they are to be validated."
            )
        return {"windows": settings | {"short_side": settings["short_side"] or crop.short_side}}

    def keeps_size(self, transforms: Sequence[Transform], training: bool) -> bool:
        places = [at for at, each in enumerate(transforms) if isinstance(each, Windows)]
        if places and (training or places != [len(transforms) - 1]):
            raise FeedlineError("`windows` may only end `val_transforms`, as `val_window` has it.")
        return bool(places)

    def truth(self, sample: Sample, targets: Targets) -> NDArray[np.uint8] | None:
        return np.array(targets["mask"].mask) if targets else None  # not the cache's own memory

    def collate(self, targets: Sequence[Targets], *others: Any, **common: Any) -> Batch:
        batch: Any = super().collate(targets, *others, **common)
        return replace(batch, window=targets[0].get("window"))

    def draw_sample(self, picture: Image.Image, batch: Any, at: int, classes: Sequence[str]) -> str:
        from feedline.tasks.segment.pictures import overlay

        return overlay(picture, batch.masks[at].numpy(), classes)

    def draw_prediction(
        self, picture: Image.Image, prediction: Mapping[str, Any], classes: Sequence[str]
    ) -> None:
        from feedline.tasks.segment.pictures import overlay

        if "mask" in prediction:
            overlay(picture, np.asarray(prediction["mask"], np.uint8), classes)

    def draw_mistake(
        self, sample: Sample, mistake: Mapping[str, Any], classes: Sequence[str], longest: int
    ) -> tuple[Image.Image, str]:
        from feedline.tasks.segment.pictures import draw_mistake

        truth = self.targets_of(sample)["mask"].mask
        return draw_mistake(sample.record.image, truth, mistake, classes, longest)
