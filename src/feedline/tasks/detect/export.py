"""Detectors as ONNX graphs that all give a fixed number of boxes, scores and labels."""

import copy
import json
import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx.compose
import onnx.parser
import torch
from onnx import helper
from torch import Tensor, nn

from feedline.geometry.affine import Size
from feedline.models.onnx import (
    OPSET,
    Arrays,
    FromBytes,
    Inputs,
    captured,
    checked_graph,
    difference,
    example_images,
    traced,
)
from feedline.models.transformers_detector import QueryDetector
from feedline.models.yolox import YOLOX
from feedline.models.yolox.cells import cell_grid, corners
from feedline.models.yolox.scoring import MOST, NMS_IOU

log = logging.getLogger("feedline")

_ROWS = ["boxes", "all_scores", "labels"]
MOST_WITH_PARTS = 100  #: rows, where each has a mask or keypoints too
# For each of the example images.
_VALID_SHARES = [
    *([0, 0, 1, 0.8], [0, 0, 0.9, 1], [0, 0, 1, 1]),
    *([0, 0, 1, 0.6], [0.2, 0.1, 0.9, 1], [0, 0, 0.5, 1]),
]
_CELLS = ["cell_boxes", "cell_scores"]
# torch has no batched suppression to export, so this part is written in ONNX's own notation.
_SUPPRESSION = """
<ir_version: {ir}, opset_import: ["" : {opset}]>
suppression (float[batch, {cells}, 4] cell_boxes, float[batch, {classes}, {cells}] cell_scores)
    => (float[batch, {most}, 4] boxes, float[batch, {most}] scores, int64[batch, {most}] labels)
<int64[1] most = {{{most}}}, float[1] iou = {{{iou}}}, float[1] least = {{{threshold}}},
 int64[2] image_and_cell = {{0, 2}}, int64[1] second = {{1}}, int64[1] third = {{2}}>
{{
    chosen = NonMaxSuppression(cell_boxes, cell_scores, most, iou, least)
    chosen_cells = Gather<axis = 1>(chosen, image_and_cell)
    chosen_scores = GatherND(cell_scores, chosen)
    best = ReduceMax<keepdims = 0>(cell_scores, second)
    best_shape = Shape(best)
    nothing = ConstantOfShape(best_shape)
    survivors = ScatterND(nothing, chosen_cells, chosen_scores)
    scores, order = TopK(survivors, most)
    rows = Unsqueeze(order, third)
    boxes = GatherND<batch_dims = 1>(cell_boxes, rows)
    cell_labels = ArgMax<axis = 1, keepdims = 0>(cell_scores)
    labels = GatherElements<axis = 1>(cell_labels, order)
}}
"""


def detector_graph(
    model: nn.Module, size: Size, threshold: float, parts: Sequence[str] = ()
) -> Any:
    """It leaves out the boxes that score under `threshold`, and has those `parts` that it finds."""
    if isinstance(model, YOLOX):
        return yolox_graph(model, size, threshold)
    inputs = {"images": example_images(size)}
    if not isinstance(model, QueryDetector):
        graph = _listed_graph(model, inputs, parts)
    else:
        if model.takes_valid:
            inputs["valid"] = torch.tensor(_VALID_SHARES) * torch.tensor(size[::-1] * 2)
        graph = checked_graph(_Queries(model, tuple), inputs, _ROWS, [traced, captured], _unmatched)
    # Added after the check, which would have little to compare above the threshold.
    cut = helper.make_node("ThresholdedRelu", ["all_scores"], ["scores"], alpha=float(threshold))
    graph.graph.node.append(cut)
    graph.graph.output[1].name = "scores"
    graph.metadata_props.add(key="threshold", value=json.dumps(threshold))
    return graph


def _listed_graph(model: nn.Module, inputs: Inputs, parts: Sequence[str]) -> Any:
    with torch.no_grad():
        module = _Listed(model, dict)
        found = model(list(module.floats(inputs["images"][2:])))
    parts = [name for name in parts if name in found[0]]

    def checked(detector: nn.Module) -> Any:
        module = _Listed(detector, partial(_padded, parts))
        return checked_graph(module, inputs, [*_ROWS, *parts], [_image_by_image], _unmatched)

    if not any(each["scores"].any() for each in found):
        if parts and hasattr(getattr(model, "net", None), "roi_heads"):
            # A trained R-CNN sees nothing in the test pictures, so a copy must answer regardless.
            eager: Any = copy.deepcopy(model)
            eager.net.roi_heads.score_thresh, eager.net.roi_heads.detections_per_img = 0.0, 10
            checked(eager)
        else:
            log.warning("It finds nothing in the test pictures, so no box was compared.")
    return checked(model)


def yolox_graph(model: YOLOX, size: Size, threshold: float) -> Any:
    module, inputs = FromBytes(model, _offers), {"images": example_images(size)}
    # The older exporter is several times as quick on YOLOX's many layers.
    graph = checked_graph(module, inputs, _CELLS, [traced], _cell_difference)
    cells = len(cell_grid(size, torch.device("cpu")))
    sizes = {"classes": model.num_classes, "cells": cells, "most": min(MOST, cells)}
    text = _SUPPRESSION.format(
        ir=graph.ir_version, opset=OPSET, iou=NMS_IOU, threshold=f"{threshold:f}", **sizes
    )
    joints = [(name, name) for name in _CELLS]
    graph = onnx.compose.merge_models(graph, onnx.parser.parse_model(text), joints)
    graph.metadata_props.add(key="threshold", value=json.dumps(threshold))
    return graph


def _offers(output: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's box, and its score under its best class."""
    chance, label = output[..., 5:].max(dim=-1)
    is_best = label[:, None] == torch.arange(int(output.shape[-1]) - 5)[:, None]
    return corners(output[..., :4]), is_best * (output[..., 4] * chance)[:, None]


def _cell_difference(*both: Arrays) -> str | None:
    """Classes that nearly tie may change places, and the box of an unlikely cell may be vast."""
    return difference(
        *(
            {"boxes": np.arcsinh(each["cell_boxes"] / 32), "scores": each["cell_scores"].max(1)}
            for each in both
        )
    )


class _Queries(FromBytes):
    def forward(self, images: Tensor, valid: Tensor | None = None) -> Any:
        return self.finish(self.model(self.floats(images), valid))


class _Listed(FromBytes):
    """For a detector that takes a list of images, and gives a dict for each."""

    def forward(self, images: Tensor) -> Any:
        rows = map(self.finish, self.model(list(self.floats(images))))
        return tuple(torch.stack(column) for column in zip(*rows, strict=True))


def _padded(parts: Sequence[str], found: dict[str, Tensor]) -> tuple[Tensor, ...]:
    most = MOST_WITH_PARTS if parts else MOST
    scores, order = torch.cat([found["scores"].float(), torch.zeros(most)]).topk(most)
    columns = [found["boxes"].float().reshape(-1, 4), found["labels"].long()]
    boxes, *others = (
        torch.cat([column, column.new_zeros(most, *column.shape[1:])])[order]
        for column in (*columns, *(found[name].float() for name in parts))
    )
    return boxes, scores, *others


def _image_by_image(module: nn.Module, inputs: Inputs, outputs: list[str]) -> Any:
    """A list's length cannot vary in ONNX, so the graph of one image goes into a loop."""
    image = inputs["images"][:1]
    whole = traced(module, {"image": image}, [f"image_{name}" for name in outputs], batched=False)
    stacked = [f"stacked_{name}" for name in outputs]
    nodes = [
        helper.make_node("Constant", [], ["second_axis"], value_ints=[1]),
        helper.make_node("Unsqueeze", ["images", "second_axis"], ["batches_of_one"]),
        helper.make_node("Scan", ["batches_of_one"], stacked, body=whole.graph, num_scan_inputs=1),
    ]
    for source, name in zip(stacked, outputs, strict=True):
        nodes.append(helper.make_node("Squeeze", [source, "second_axis"], [name]))
    with torch.no_grad():
        arrays = [each.numpy() for each in (image, *module(image))]
    given, *found = (
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), ["batch", *array.shape[1:]]
        )
        for name, array in zip(["images", *outputs], arrays, strict=True)
    )
    whole.graph.CopyFrom(helper.make_graph(nodes, "detector", [given], found))
    return whole


def _unmatched(found: Arrays, wanted: Arrays) -> str | None:
    """Boxes that nearly tie may swap places, and a few may differ in which survives."""
    lone, count, side = 0, 0, np.abs(wanted["boxes"]).max()
    for one, other in ((found, wanted), (wanted, found)):
        boxes, scores, labels = (
            np.abs(one[name][:, :, None] - other[name][:, None]) for name in _ROWS
        )
        is_same = (boxes.max(3) <= 2e-3 * side) & (scores <= 2e-3) & (labels == 0)
        is_box = one["all_scores"] != 0
        for image, row, twin in np.argwhere(is_same & is_box[..., None]):
            pairs = ((one[x][image, row], other[x][image, twin]) for x in one.keys() - _ROWS)
            is_same[image, row, twin] = all(_is_alike(*pair) for pair in pairs)
        lone, count = lone + (is_box & ~is_same.any(2)).sum(), count + is_box.sum()
    return f"{lone / count:.0%} of the boxes differ" if lone > 0.05 * count else None


def _is_alike(one: np.ndarray, other: np.ndarray) -> bool:
    """Of a mask or of keypoints. Where a heatmap has two equal peaks, either may be taken."""
    return bool(np.isclose(one, other, rtol=2e-3, atol=0.02).mean() >= 0.9)
