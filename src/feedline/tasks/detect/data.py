"""The data side of detection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image

from feedline.geometry.affine import bounds
from feedline.geometry.view import Context, Targets, View
from feedline.loader.recipes.batch import Batch
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.recipes.recipe import Defaults, Sample
from feedline.media.picture import MediaStore
from feedline.sources.layouts.boxes.layout import BoxLayout
from feedline.sources.record import Record
from feedline.sources.source import Kind
from feedline.targets.instances import Instances
from feedline.targets.original import Original
from feedline.targets.truth import renumbered
from feedline.tasks.detect.transforms import MosaicAffine, MosaicMixup
from feedline.tasks.detect.valid_area import ValidArea


@dataclass(kw_only=True, eq=False)
class DetectBatch(Batch):
    boxes: list[torch.Tensor]  #: float32 [n, 4], xyxy in pixels of `images`
    labels: list[torch.Tensor]  #: int64 [n]
    #: float32 [B, 4], xyxy: the part of each of `images` that shows a picture, and no padding.
    valid: torch.Tensor | None = None
    originals: list[Original | None]  #: in validation; NumPy, so that they stay on the host


class DetectRecipe(ImageRecipe):
    kind: ClassVar[Kind | None] = "boxes"
    targets: ClassVar[Sequence[type[Instances]]] = (Instances,)
    batch: ClassVar[type[Batch]] = DetectBatch
    keeps_originals = True
    own_transforms: ClassVar[Mapping[str, type]] = {"affine": MosaicAffine, "mixup": MosaicMixup}
    mistakes_note = "The true boxes are black and white, and the model's are in colour."

    def defaults(self, model: str | None) -> Defaults:
        if model and model.startswith(("transformers/", "torchvision/")):
            return Defaults((640, 640), ["flip", "letterbox"], ["letterbox"])
        if model in ("yolox-nano", "yolox-tiny"):
            mosaic = {"mosaic": {"p": 0.5}} if model == "yolox-nano" else "mosaic"
            affine = {"affine": {"scale": [0.5, 1.5]}}
            return Defaults((416, 416), [mosaic, affine, "hsv", "flip"], ["letterbox"])
        return Defaults((640, 640), ["mosaic", "affine", "mixup", "hsv", "flip"], ["letterbox"])

    def view(self, sample: Sample, store: MediaStore, context: Context) -> View:
        view = super().view(sample, store, context)
        return view.with_targets(valid=ValidArea(bounds(view.size)))

    def from_record(self, record: Record, before: View, classes: int) -> View:
        """Where a transform of the user's has moved the picture, all of the canvas counts."""
        view = super().from_record(record, before, classes)
        boxes, old = view.targets["boxes"], before.targets
        in_place = view.size == before.size and old["boxes"].is_where(boxes)
        return view.with_targets(valid=old["valid"] if in_place else ValidArea(bounds(view.size)))

    def collate(
        self, targets: Sequence[Targets], arrays: Mapping[str, Any], *others: Any, **common: Any
    ) -> Batch:
        valid = np.array([each["valid"].rect for each in targets], np.float32)
        return super().collate(targets, {**arrays, "valid": valid}, *others, **common)

    def truth(self, sample: Sample, targets: Targets) -> Any:
        """The record's objects and regions to ignore."""
        subset = sample.subset
        if not isinstance(subset.source, BoxLayout):
            return targets["boxes"].truth()
        return renumbered(subset.source.truth(subset.locate(sample.index)), subset.class_numbers)

    def draw_sample(self, picture: Image.Image, batch: Any, at: int, classes: Sequence[str]) -> str:
        from feedline.tasks.detect.pictures import draw_sample

        self.draw_objects(picture, batch, at)
        return draw_sample(picture, batch, at, classes)

    def draw_prediction(
        self, picture: Image.Image, prediction: Mapping[str, Any], classes: Sequence[str]
    ) -> None:
        from feedline.tasks.common.annotating import annotate

        annotate(picture, prediction, classes)

    def draw_mistake(
        self, sample: Sample, mistake: Mapping[str, Any], classes: Sequence[str], longest: int
    ) -> tuple[Image.Image, str]:
        from feedline.tasks.detect.pictures import draw_mistake

        truth = partial(self.draw_truth, truth=self.targets_of(sample)["boxes"])
        return draw_mistake(sample.record.image, truth, mistake, classes, longest)

    def draw_objects(self, picture: Image.Image, batch: Any, at: int) -> None:
        """Whatever a sample's objects have besides boxes, which are drawn over it."""

    def draw_truth(self, picture: Image.Image, truth: Any, scale: float) -> None:
        """A record's table of instances in black and white, on its image at this `scale`."""
        from feedline.tasks.detect.pictures import draw_truth

        draw_truth(picture, truth, scale)
