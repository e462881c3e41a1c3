"""The data side of pose estimation."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
import torch
from PIL import Image

from feedline.errors import FeedlineError
from feedline.geometry.view import Targets
from feedline.loader.recipes.batch import Batch
from feedline.loader.recipes.recipe import Defaults, Sample
from feedline.media.cache import PixelCache
from feedline.sources.layouts.boxes.layout import BoxLayout
from feedline.sources.subset import SourceSubset
from feedline.targets.keypoints import Keypoints, PosedInstances
from feedline.targets.skeleton import Skeleton
from feedline.tasks.detect.data import DetectBatch, DetectRecipe
from feedline.tasks.pose.skeletons import remarks, skeleton_of


@dataclass(kw_only=True, eq=False)
class PoseBatch(DetectBatch):
    #: float32 [n, K, 3]: x and y in pixels of `images`, and a visibility. With 0, they are 0 too.
    keypoints: list[torch.Tensor]
    skeleton: Skeleton  #: what the K points are; one for the whole batch


class PoseRecipe(DetectRecipe):
    kind = "keypoints"
    targets = (PosedInstances,)
    batch = PoseBatch
    mistakes_note = "The true boxes and points are black and white, and the model's are in colour."

    #: Of all the sources together, once the recipe is `for_sources`.
    skeleton = Skeleton()
    #: For each source, where its own points are among those.
    _places: Sequence[tuple[Any, list[int]]] = ()

    def defaults(self, model: str | None) -> Defaults:
        return Defaults((640, 640), ["flip", "letterbox"], ["letterbox"])

    def for_sources(self, subsets: Sequence[SourceSubset]) -> Self:
        own, parts = copy.copy(self), [(each.name, skeleton_of(each)) for each in subsets]
        own.skeleton = whole = reduce(Skeleton.joined, (part for _, part in parts), Skeleton())
        places = (whole.places_of(part) for _, part in parts)
        own._places = list(zip((each.source for each in subsets), places, strict=True))
        own.remarks = list(remarks(whole, parts))
        return own

    def targets_of(self, sample: Sample, cache: PixelCache | None = None) -> dict[str, Any]:
        targets = super().targets_of(sample, cache)
        own = targets["boxes"]
        points = self._arranged(own.keypoints, sample)
        return targets | {"boxes": replace(own, keypoints=points, flip=self.skeleton.flip)}

    def truth(self, sample: Sample, targets: Targets) -> Any:
        truth = super().truth(sample, targets)
        if not isinstance(sample.subset.source, BoxLayout):  # it comes from `targets`
            return truth
        return truth._replace(keypoints=self._arranged(truth.keypoints, sample))

    def collate(
        self, targets: Sequence[Targets], arrays: Mapping[str, Any], *others: Any, **common: Any
    ) -> Batch:
        return super().collate(targets, {**arrays, "skeleton": self.skeleton}, *others, **common)

    def draw_objects(self, picture: Image.Image, batch: Any, at: int) -> None:
        from feedline.tasks.pose.pictures import draw_objects

        draw_objects(picture, batch, at)

    def draw_truth(self, picture: Image.Image, truth: Any, scale: float) -> None:
        from feedline.tasks.pose.pictures import draw_truth

        draw_truth(picture, truth, scale)

    def _arranged(self, points: Keypoints, sample: Sample) -> Keypoints:
        """From the source's order into the plan's, with 0 for the points that it lacks."""
        subset = sample.subset
        places = next((at for source, at in self._places if source is subset.source), None)
        if places is None:
            return points
        arranged = np.zeros((len(points), len(self.skeleton), 3), points.dtype)
        if len(points) and points.shape[1] != len(places):
            raise FeedlineError(
                f"The objects of {subset.id(sample.index)} have {points.shape[1]} keypoints, but "
                f"its dataset has {len(places)}. Give those that are missing a visibility of 0."
            )
        arranged[:, places] = points.reshape(len(points), len(places), 3)
        return arranged
