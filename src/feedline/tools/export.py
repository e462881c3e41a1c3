"""Classifiers and detectors as single ONNX files that take bytes."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from feedline.errors import FeedlineError, first_line
from feedline.models import yolox
from feedline.models.file import Card
from feedline.models.yolox.cells import cell_grid, corners
from feedline.models.yolox.scoring import MOST, NMS_IOU
from feedline.system.atomic import replacing
from feedline.tasks.classify.task import Classify
from feedline.tasks.detect.task import Detect
from feedline.tools.saved_model import SavedModel
from feedline.training.task import normalisation, scale_and_shift

OPSET = 18
LARGEST = 2**31  # bytes; protobuf holds no more

_BY_YOURSELF = "Give feedline.load_model(...).module to torch.onnx.export."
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


class _FromBytes(nn.Module):
    """A classifier's probabilities, or what each cell of a YOLOX offers, from uint8 images."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        scale, shift = scale_and_shift(*normalisation(model), torch.device("cpu"))
        self.scale, self.shift = nn.Buffer(scale), nn.Buffer(shift)

    def forward(self, images: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        output = self.model(images.float() * self.scale + self.shift)
        if not isinstance(self.model, yolox.YOLOX):
            return output.softmax(1)
        chance, label = output[..., 5:].max(dim=-1)
        is_best = label[:, None] == torch.arange(self.model.num_classes)[:, None]
        return corners(output[..., :4]), is_best * (output[..., 4] * chance)[:, None]


def export_onnx(model: SavedModel, out: Path, threshold: float | None = None) -> None:
    """`model` must be on the CPU. A detector leaves out the boxes that score under `threshold`."""
    detects = isinstance(model.module, yolox.YOLOX)
    if not detects and not isinstance(model.task(), Classify):
        raise FeedlineError(
            f"{model.file} is {model.card.model}, for {model.card.task}, but only classifiers and "
            f"YOLOX can be exported. {_BY_YOURSELF}"
        )
    if threshold is not None and not detects:
        raise FeedlineError(f"--threshold is for detectors, but {model.file} is a classifier.")
    if out.suffix != ".onnx":
        raise FeedlineError(f"--out is {out}, but must name a file that ends in .onnx.")
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise FeedlineError("Exporting needs the extra feedline[onnx]: pip install onnx onnxscript")
    if model.file.stat().st_size >= LARGEST:
        raise FeedlineError(
            f"{model.file} is over the 2 GB that one ONNX file holds. {_BY_YOURSELF}"
        )
    card, module = model.card, _FromBytes(model.module).eval()
    example = torch.zeros(2, 3, *card.size or (), dtype=torch.uint8)
    metadata: dict[str, Any] = {"task": model.data, "classes": card.classes, "size": card.size}
    metadata["preprocessing"] = card.transforms
    with _exporting(str(card.model)):
        if detects:
            metadata["threshold"] = threshold = Detect.threshold if threshold is None else threshold
            graph = _with_suppression(_detector(module, example), card, threshold)
        else:
            graph = _classifier(module, example)
    for key, value in metadata.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    graph.doc_string = "`images` is uint8 [batch, 3, height, width], RGB. The metadata is JSON."
    with replacing(out) as stream:
        stream.write(graph.SerializeToString())


def _classifier(module: nn.Module, example: Tensor) -> Any:
    program = torch.onnx.export(
        module.to(memory_format=torch.contiguous_format),
        (example,),
        input_names=["images"],
        output_names=["scores"],
        dynamic_shapes=({0: "batch"},),
        opset_version=OPSET,
        verbose=False,
    )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths in them
    return graph


def _detector(module: nn.Module, example: Tensor) -> Any:
    """By torch's older exporter, which is several times as quick on YOLOX's many layers."""
    import onnx

    stream: Any = io.BytesIO()
    torch.onnx.export(
        module,
        (example,),
        stream,
        input_names=["images"],
        output_names=_CELLS,
        dynamic_axes={name: {0: "batch"} for name in ("images", *_CELLS)},
        opset_version=OPSET,
        dynamo=False,
    )
    return onnx.load_from_string(stream.getvalue())


def _with_suppression(graph: Any, card: Card, threshold: float) -> Any:
    import onnx.compose
    import onnx.parser

    cells = len(cell_grid(card.size or (), torch.device("cpu")))
    sizes = {"classes": len(card.classes), "cells": cells, "most": min(MOST, cells)}
    text = _SUPPRESSION.format(
        ir=graph.ir_version, opset=OPSET, iou=NMS_IOU, threshold=f"{threshold:f}", **sizes
    )
    joints = [(name, name) for name in _CELLS]
    return onnx.compose.merge_models(graph, onnx.parser.parse_model(text), joints)


@contextlib.contextmanager
def _exporting(name: str) -> Iterator[None]:
    """The exporter warns of its own internals, which the user can do nothing about."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except RuntimeError as error:
        reason = first_line(error.__cause__ or error)
        raise FeedlineError(f"torch cannot export {name}: {reason}") from error
    finally:
        logger.setLevel(level)
