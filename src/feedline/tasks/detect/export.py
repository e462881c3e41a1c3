"""YOLOX as an ONNX graph, with its suppression of overlapping boxes."""

import io
import json
from typing import Any

import onnx.compose
import onnx.parser
import torch
from torch import Tensor

from feedline.geometry.affine import Size
from feedline.models.onnx import OPSET, FromBytes, example_input
from feedline.models.yolox import YOLOX
from feedline.models.yolox.cells import cell_grid, corners
from feedline.models.yolox.scoring import MOST, NMS_IOU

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


def yolox_graph(model: YOLOX, size: Size, threshold: float) -> Any:
    """It leaves out the boxes that score under `threshold`."""
    stream: Any = io.BytesIO()
    torch.onnx.export(
        FromBytes(model, _offers),
        example_input(size),
        stream,
        input_names=["images"],
        output_names=_CELLS,
        dynamic_axes={name: {0: "batch"} for name in ("images", *_CELLS)},
        opset_version=OPSET,
        dynamo=False,  # the older exporter is several times as quick on YOLOX's many layers
    )
    graph = onnx.load_from_string(stream.getvalue())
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
