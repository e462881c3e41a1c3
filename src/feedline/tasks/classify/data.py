"""The data side of classification."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.geometry.affine import Size
from feedline.geometry.view import Context, Transform, View
from feedline.loader.recipes.batch import Batch
from feedline.loader.recipes.images import ImageRecipe, picture_of, require_classes
from feedline.loader.recipes.recipe import Defaults, Sample
from feedline.media.picture import MediaStore
from feedline.sources.record import Record
from feedline.transforms.mixing import Cutmix, Label, Mixup
from feedline.transforms.random_affine import RandomAffine
from feedline.transforms.spatial import CenterCrop


@dataclass(kw_only=True, eq=False)
class ClassifyBatch(Batch):
    labels: torch.Tensor  #: int64 [B], each sample's own record's class
    targets: torch.Tensor  #: `labels`, or float32 [B, classes] in a stage that mixes


class ClassifyRecipe(ImageRecipe):
    kind = "labels"
    transforms: ClassVar[Mapping[str, type]] = {
        **ImageRecipe.transforms,
        "affine": RandomAffine,
        "mixup": Mixup,
        "cutmix": Cutmix,
    }
    fit = CenterCrop()

    def defaults(self, model: str | None) -> Defaults:
        return Defaults((224, 224), ["random_resized_crop", "flip"], ["center_crop"])

    def view(self, sample: Sample, store: MediaStore, context: Context) -> View:
        record = sample.record
        if record.label is None:
            raise FeedlineError(f"{sample.subset.id(sample.index)} has no label to classify it by.")
        picture = picture_of(record, store, exact=not sample.training)
        return View.of(picture, Label.of(record.label), context)

    def record_fields(self, marks: Label) -> dict[str, Any]:
        return {"label": marks.label}

    def changed_marks(self, record: Record, size: Size, before: View) -> Label:
        try:
            label = before.marks.label if record.label is None else operator.index(record.label)
        except TypeError:
            raise FeedlineError(
                f"After a transform of yours, {record.id} has label {record.label!r}; it must be "
                "a class's number."
            ) from None
        return before.marks if label == before.marks.label else Label.of(label)

    def collate(
        self,
        marks: Sequence[Label],
        arrays: Mapping[str, NDArray[Any]],
        transforms: Sequence[Transform],
        classes: int,
        **common: Any,
    ) -> ClassifyBatch:
        for id_, each in zip(common["ids"], marks, strict=True):
            require_classes(id_, (label for label, _ in each.shares), classes)
        labels = targets = torch.from_numpy(np.array([each.label for each in marks], np.int64))
        if any(isinstance(transform, Mixup | Cutmix) for transform in transforms):
            shares = np.zeros((len(marks), classes), np.float32)
            for row, each in zip(shares, marks, strict=True):
                for label, share in each.shares:
                    row[label] += share
            targets = torch.from_numpy(shares)
        images = torch.from_numpy(arrays["images"]).movedim(-1, -3)
        return ClassifyBatch(images=images, labels=labels, targets=targets, **common)
