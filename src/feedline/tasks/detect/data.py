"""The data side of detection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.geometry.affine import IDENTITY, Size
from feedline.geometry.view import Context, Transform, View
from feedline.loader.recipes.batch import Batch
from feedline.loader.recipes.images import ImageRecipe, picture_of, require_classes
from feedline.loader.recipes.recipe import Defaults, Sample
from feedline.media.picture import MediaStore
from feedline.sources.layouts.boxes.layout import BoxLayout, Truth
from feedline.sources.record import Record
from feedline.targets.instances import Boxes, Original
from feedline.transforms.mosaic import Mosaic, MosaicAffine, MosaicMixup
from feedline.transforms.spatial import Letterbox

THINNEST = 1  #: pixels; a box with a side this short is not trained on


@dataclass(kw_only=True, eq=False)
class DetectBatch(Batch):
    boxes: list[torch.Tensor]  #: float32 [n, 4], xyxy in pixels of `images`
    labels: list[torch.Tensor]  #: int64 [n]
    originals: list[Original | None]  #: in validation; NumPy, so that they stay on the host


class DetectRecipe(ImageRecipe):
    kind = "boxes"
    transforms: ClassVar[Mapping[str, type]] = {
        **ImageRecipe.transforms,
        "affine": MosaicAffine,
        "mosaic": Mosaic,
        "mixup": MosaicMixup,
    }
    fit = Letterbox()

    def defaults(self, model: str | None) -> Defaults:
        if model in ("yolox-nano", "yolox-tiny"):
            mosaic = {"mosaic": {"p": 0.5}} if model == "yolox-nano" else "mosaic"
            affine = {"affine": {"scale": [0.5, 1.5]}}
            return Defaults((416, 416), [mosaic, affine, "hsv", "flip"], ["letterbox"])
        return Defaults((640, 640), ["mosaic", "affine", "mixup", "hsv", "flip"], ["letterbox"])

    def view(self, sample: Sample, store: MediaStore, context: Context) -> View:
        record = sample.record
        if record.boxes is None:
            raise FeedlineError(
                f'{sample.subset.id(sample.index)} needs "boxes" and "labels" for detection.'
            )
        picture = picture_of(record, store, exact=not sample.training)
        size = picture.header.size
        original = None if sample.training else Original(size, _truth(sample))
        marks = Boxes(record.boxes, record.labels, original)
        if not isinstance(sample.subset.source, BoxLayout):  # which has clipped them already
            marks = marks.then(IDENTITY, size)
        return View.of(picture, marks, context)

    def record_fields(self, marks: Boxes) -> dict[str, Any]:
        return {"boxes": marks.boxes.copy(), "labels": marks.labels.copy()}

    def changed_marks(self, record: Record, size: Size, before: View) -> Boxes:
        try:
            boxes = np.asarray(record.boxes, np.float32).reshape(-1, 4)
            labels = np.asarray(record.labels, np.int64).reshape(len(boxes))
        except (TypeError, ValueError) as error:
            raise FeedlineError(
                f"After a transform of yours, {record.id} needs `boxes` [n, 4] and as many "
                f"`labels` ({error})."
            ) from error
        marks = before.marks
        in_place = (size, boxes.shape) == (before.size, marks.boxes.shape) and np.allclose(
            boxes, marks.boxes, atol=0.01
        )
        original = marks.original if in_place else None
        return Boxes(boxes, labels, original, marks.mosaic).then(IDENTITY, size)

    def collate(
        self,
        marks: Sequence[Boxes],
        arrays: Mapping[str, NDArray[Any]],
        transforms: Sequence[Transform],
        classes: int,
        **common: Any,
    ) -> DetectBatch:
        kept = [each.larger_than(THINNEST) for each in marks]
        for id_, each in zip(common["ids"], kept, strict=True):
            require_classes(id_, each.labels.tolist(), classes)
        return DetectBatch(
            images=torch.from_numpy(arrays["images"]).movedim(-1, -3),
            boxes=[torch.from_numpy(each.boxes) for each in kept],
            labels=[torch.from_numpy(each.labels) for each in kept],
            originals=[each.original for each in kept],
            **common,
        )


def _truth(sample: Sample) -> Truth:
    """The record's boxes and regions to ignore, under the plan's classes."""
    record, subset = sample.record, sample.subset
    if not isinstance(subset.source, BoxLayout):
        areas = (record.boxes[:, 2:] - record.boxes[:, :2]).prod(1, dtype=np.float64)
        return Truth(record.boxes, record.labels, np.zeros(len(areas), np.bool), areas)
    truth = subset.source.truth(subset.locate(sample.index))
    labels = subset.class_numbers[truth.labels]
    kept = labels >= 0
    return Truth(truth.boxes[kept], labels[kept], truth.crowd[kept], truth.areas[kept])
