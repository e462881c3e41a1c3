"""The data side of instance segmentation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image

from feedline.geometry.view import Context, View
from feedline.loader.recipes.recipe import Defaults, Sample
from feedline.media.picture import MediaStore
from feedline.targets.masked_instances import MaskedInstances
from feedline.targets.packed_masks import PackedMasks
from feedline.tasks.detect.data import DetectBatch, DetectRecipe


class _Masks:
    """A field that may be given `PackedMasks`, and expands them when it is first read."""

    def __get__(self, batch: Any, kind: type | None = None) -> list[torch.Tensor]:
        if batch is None:
            raise AttributeError("masks")  # which tells `dataclass` that it has no default
        if any(isinstance(each, PackedMasks) for each in batch._masks):
            batch._masks = [m.expanded() if isinstance(m, PackedMasks) else m for m in batch._masks]
        return batch._masks

    def __set__(self, batch: Any, masks: Iterable[torch.Tensor | PackedMasks]) -> None:
        batch._masks = masks


@dataclass(kw_only=True, eq=False)
class InstancesBatch(DetectBatch):
    #: For each image, bool [n, H, W]. They are made on first use, on the batch's device.
    masks: _Masks = _Masks()


class InstancesRecipe(DetectRecipe):
    kind = "instances"
    targets = (MaskedInstances,)
    batch = InstancesBatch
    mistakes_note = "The true outlines are black and white, and the model's masks are in colour."

    def defaults(self, model: str | None) -> Defaults:
        return Defaults((640, 640), ["flip", "letterbox"], ["letterbox"])

    def view(self, sample: Sample, store: MediaStore, context: Context) -> View:
        view = super().view(sample, store, context)
        if sample.subset.source.is_labelled:
            return view
        return view.with_targets(boxes=view.targets["boxes"].on_picture(view.size))

    def draw_objects(self, picture: Image.Image, batch: Any, at: int) -> None:
        from feedline.tasks.instances.pictures import draw_objects

        draw_objects(picture, batch, at)

    def draw_truth(self, picture: Image.Image, truth: Any, scale: float) -> None:
        from feedline.tasks.instances.pictures import draw_truth

        draw_truth(picture, truth, scale)
