"""Instance segmentation, by Mask R-CNN or a model of the user's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from feedline.errors import FeedlineError
from feedline.geometry.affine import bounds
from feedline.models.rcnn import MASK_RCNNS
from feedline.models.roi_outputs import GRID_SHIFT
from feedline.targets.original import Original
from feedline.tasks.detect.coco_metric import BOXES, Detections
from feedline.tasks.detect.detectors import Detector
from feedline.tasks.detect.task import Detect
from feedline.tasks.instances.data import InstancesBatch, InstancesRecipe
from feedline.tasks.instances.scores import MASKS, MaskDetections, original_mask


class Instances(Detect):
    data = InstancesRecipe()
    model_providers = (MASK_RCNNS,)
    figure_names = (*MASKS.figure_names, *BOXES.figure_names)
    monitor = "mask_ap"
    flags: ClassVar[Mapping[str, Any] | None] = {}
    _measures = (MASKS, BOXES)
    _parts = ("box_masks", "masks")

    def defaults(self, model: str | None, batch_size: int) -> dict[str, Any]:
        return {"model": "torchvision/maskrcnn_resnet50_fpn"}

    def suggest_plan(self, data: Any, setting: Any) -> Any:
        from feedline.tasks.instances.choices import choose

        return choose(data, setting)

    def write_demo(self, folder: Path) -> str:
        from feedline.tasks.instances import demo

        demo.write(folder)
        return demo.PLAN

    def _detector(self, model: nn.Module, batch: InstancesBatch) -> Detector:
        return Detector(model, batch, masks=batch.masks)

    def _completed(
        self,
        kept: Detections,
        found: Mapping[str, Tensor],
        rows: np.ndarray,
        original: Original,
        model: nn.Module,
        batch: InstancesBatch,
    ) -> MaskDetections:
        given, count = found.get("box_masks", found.get("masks")), len(found["scores"])
        if given is None or given.shape[:-2] not in ((count,), (count, 1)):
            raise FeedlineError(
                f"For each image, the model must return `masks` [n, H, W] beside its n boxes, but "
                f"for {count} boxes it returned {'none' if given is None else list(given.shape)}."
            )
        if "box_masks" in found:
            rects = (found["boxes"].float() + GRID_SHIFT).tolist()
        else:
            height, width = batch.images.shape[-2:]
            rects = [bounds((height, width))] * count
        grids = given.flatten(0, -3).detach().cpu()
        masks = [original_mask(grids[at].float().numpy(), rects[at], original) for at in rows]
        return MaskDetections(**vars(kept), masks=np.array(masks, object))
