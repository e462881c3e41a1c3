"""Objects and their keypoints, by Keypoint R-CNN or a model of the user's."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from feedline.errors import FeedlineError
from feedline.geometry.affine import Size
from feedline.models.build import origin_of
from feedline.models.rcnn import KEYPOINT_RCNNS
from feedline.targets.original import Original
from feedline.targets.skeleton import Skeleton
from feedline.tasks.detect.coco_metric import BOXES, Detections
from feedline.tasks.detect.detectors import Detector
from feedline.tasks.detect.task import Detect
from feedline.tasks.pose.data import PoseBatch, PoseRecipe
from feedline.tasks.pose.scores import KEYPOINTS, PoseDetections


class Pose(Detect):
    data = PoseRecipe()
    model_providers = (KEYPOINT_RCNNS,)
    figure_names = (*KEYPOINTS.figure_names, *BOXES.figure_names)
    monitor = "keypoint_ap"
    flags: ClassVar[Mapping[str, Any] | None] = {}
    _measures = (KEYPOINTS, BOXES)
    _parts = ("keypoints",)

    def defaults(self, model: str | None, batch_size: int) -> dict[str, Any]:
        return {"model": "torchvision/keypointrcnn_resnet50_fpn"}

    def model_args(self, recipe: Any) -> dict[str, Any]:
        """Not the sigmas or the mirror images, which a model does not depend on."""
        own = recipe.skeleton
        edges = [list(edge) for edge in own.edges]
        return {"skeleton": {"names": list(own.names), "edges": edges, "named": own.named}}

    def to_onnx(self, model: nn.Module, size: Size, threshold: float | None) -> Any:
        graph = super().to_onnx(model, size, threshold)
        if skeleton := _skeleton_of(model):
            graph.metadata_props.add(key="keypoint_names", value=json.dumps(skeleton.names))
            graph.metadata_props.add(key="skeleton", value=json.dumps(skeleton.edges))
        return graph

    def suggest_plan(self, data: Any, setting: Any) -> Any:
        from feedline.tasks.pose.choices import choose

        return choose(data, setting)

    def write_demo(self, folder: Path) -> str:
        from feedline.tasks.pose import demo

        demo.write(folder)
        return demo.PLAN

    def _detector(self, model: nn.Module, batch: PoseBatch) -> Detector:
        """Other data than the model was trained on may have fewer points, in another order."""
        own, keypoints = _skeleton_of(model), batch.keypoints
        if own and batch.skeleton and own.names != batch.skeleton.names:
            places = list(own.places_of(batch.skeleton))
            keypoints = [each.new_zeros(len(each), len(own), 3) for each in batch.keypoints]
            for ordered, given in zip(keypoints, batch.keypoints, strict=True):
                ordered[:, places] = given
        return Detector(model, batch, keypoints=keypoints)

    def _completed(
        self,
        kept: Detections,
        found: Mapping[str, Tensor],
        rows: np.ndarray,
        original: Original,
        model: nn.Module,
        batch: PoseBatch,
    ) -> PoseDetections:
        """Its points are the data's, or for unlabelled pictures the model's."""
        own, given = _skeleton_of(model) or batch.skeleton, found.get("keypoints")
        shape = [len(found["scores"]), len(own), 3]
        if given is None or list(given.shape) != shape:
            raise FeedlineError(
                f"For {shape[0]} boxes and {len(own)} points, the model must return `keypoints` "
                f"{shape}, but it returned {'none' if given is None else list(given.shape)}."
            )
        skeleton = batch.skeleton or own
        points = given.float().numpy(force=True)[rows][:, own.places_of(skeleton)]
        points[..., :2] = original.points(points[..., :2])
        return PoseDetections(**vars(kept), keypoints=points, skeleton=skeleton)


def _skeleton_of(model: nn.Module) -> Skeleton | None:
    """The points that it was built for, unless the user's script built it."""
    _, args = origin_of(model) or ("", {})
    return Skeleton.of_dict(args["skeleton"]) if "skeleton" in args else None
