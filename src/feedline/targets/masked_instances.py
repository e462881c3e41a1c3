"""Objects with a mask each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from feedline.geometry.affine import Affine, Size
from feedline.media.cache import PixelCache
from feedline.media.object_masks import Cutout, Cutouts, paste
from feedline.media.outline import code_of
from feedline.targets.instances import THINNEST, Instances, moved
from feedline.targets.packed_masks import PackedMasks
from feedline.targets.placed_masks import PlacedMasks
from feedline.targets.truth import MaskTruth


@dataclass
class MaskedInstances(Instances):
    """On the way, `boxes` only enclose the masks. Those that come out are tight around them."""

    needs = '"masks" [n, H, W] of 0 and 1 at the image\'s size, with as many integer "labels"'

    masks: PlacedMasks

    def then(self, matrix: Affine, size: Size) -> Self:
        own = type(self)(moved(self.boxes, matrix, size), self.labels, self.masks).with_area()
        own.masks = own.masks.then(matrix, size)
        return own

    def on_picture(self, size: Size) -> Self:
        if len(self) and self.masks.size != size:
            raise ValueError(f"they are {list(self.masks.size)}, and the image is {list(size)}")
        return super().on_picture(size)

    @classmethod
    def parse(cls, *values: Any) -> Self:
        """The boxes that were given are passed over, since the masks say where the objects are."""
        if values[2] is None:
            raise ValueError("they are None")
        labels, masks = np.asarray(values[1]), np.asarray(values[2])
        if not (labels.size or masks.size):
            return cls.blank()
        if labels.ndim != 1 or masks.ndim != 3 or len(masks) != len(labels) or not masks.size:
            raise ValueError(f"they are {list(masks.shape)} and {list(labels.shape)}")
        inside = np.ascontiguousarray(masks, np.bool)
        if masks.dtype != np.bool:
            for other in masks[inside & (masks != 1) & (masks != 255)][:1]:
                raise ValueError(f"a mask holds {other}")
        cutouts = Cutouts.of(inside)
        boxes = [each.rect if each else (0, 0, 0, 0) for each in cutouts.cutouts]
        own = Instances.parse(boxes, labels)
        return cls(own.boxes, own.labels, PlacedMasks.of(cutouts, len(own)))

    @classmethod
    def of_item(cls, item: Mapping[str, Any]) -> Self:
        return cls.parse(None, item["labels"], item["masks"])

    @classmethod
    def of(cls, record: Any, cache: PixelCache | None) -> Self:
        masks = record.stored_masks or Cutouts.of(record.masks)
        return cls(record.boxes, record.labels, PlacedMasks.of(masks, len(record.labels)))

    @classmethod
    def blank(cls) -> Self:
        none = Instances.blank()
        return cls(none.boxes, none.labels, PlacedMasks())

    def values(self) -> dict[str, Any]:
        rows: list[int] = []
        cutouts = list(self._visible(0, rows))
        return {
            "boxes": np.array([each.rect for each in cutouts], np.float32).reshape(-1, 4),
            "labels": self.labels[rows],
            "masks": paste(cutouts, np.zeros((len(rows), *self.masks.size), np.bool)),
        }

    def edited(self, *values: Any) -> Self:
        return self.parse(*values)

    def is_where(self, other: Self) -> bool:
        ours, theirs = ([mask.rect for mask in each.masks if mask] for each in (self, other))
        return ours == theirs

    def truth(self) -> MaskTruth:  # type: ignore[override]
        boxes, labels, crowd, _ = super().truth()
        cutouts = list(self.masks)
        areas = np.array([each.pixels.sum() if each else 0 for each in cutouts], np.float64)
        codes = [code_of(each, self.masks.size) for each in cutouts]
        return MaskTruth(boxes, labels, crowd, areas, codes)

    @classmethod
    def collate(cls, targets: Sequence[Self], classes: int, mixed: bool) -> dict[str, Any]:
        fields: dict[str, list[Any]] = {key: [] for key in cls.names()}
        for each in targets:
            rows: list[int] = []
            packed = PackedMasks.of(each._visible(THINNEST, rows), each.masks.size)
            fields["boxes"].append(packed.rects.astype(np.float32))
            fields["labels"].append(each.labels[rows])
            fields["masks"].append(packed)
        return fields

    def _visible(self, side: int, rows: list[int]) -> Iterator[Cutout]:
        """One at a time, the masks with both sides over `side`. Their rows are added to `rows`."""
        for row, cutout in enumerate(self.masks):
            if cutout and min(cutout.pixels.shape) > side:
                rows.append(row)
                yield cutout
