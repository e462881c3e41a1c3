"""A model as a single ONNX file that takes bytes."""

import contextlib
import json
import logging
import warnings
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from feedline.errors import FeedlineError, first_line
from feedline.geometry.affine import Size
from feedline.loader.recipes.images import ImageRecipe
from feedline.models.build import provider_of
from feedline.models.onnx import CHECKED, FromBytes, example_images, onnx_graph
from feedline.system.atomic import replacing
from feedline.system.usercode import is_reference
from feedline.tools.saved_model import SavedModel

log = logging.getLogger("feedline")

LARGEST = 2**31  # bytes; protobuf holds no more

_BY_YOURSELF = "Give feedline.load_model(...).module to torch.onnx.export."


def export_onnx(model: SavedModel, out: Path, threshold: float | None = None) -> list[str]:
    """Write the file, and say what it takes and gives. `model` must be on the CPU.

    A detector leaves out the boxes that score under `threshold`.
    """
    if out.suffix != ".onnx":
        raise FeedlineError(f"--out is {out}, but must name a file that ends in .onnx.")
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise FeedlineError(
            "Exporting needs the extra feedline[onnx]: pip install onnx onnxscript onnxruntime"
        )
    if model.file.stat().st_size >= LARGEST:
        raise FeedlineError(
            f"{model.file} is over the 2 GB that one ONNX file holds. {_BY_YOURSELF}"
        )
    model.task(threshold)
    card, graph = model.card, _graph(model, threshold)
    metadata: dict[str, Any] = {"task": model.data, "classes": card.classes, "size": card.size}
    metadata |= {"ranges": card.ranges} if card.ranges else {}
    for key, value in (metadata | {"preprocessing": card.transforms}).items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    frames = "" if isinstance(model.recipe, ImageRecipe) else "frames, "
    graph.doc_string = (
        f"`images` is uint8 [batch, {frames}3, height, width], RGB. The metadata is JSON."
    )
    with replacing(out) as stream:
        stream.write(graph.SerializeToString())
    lines = [f"  takes {_described(each)}" for each in graph.graph.input]
    lines += [f"  gives {_described(each)}" for each in graph.graph.output]
    if any(each.key == CHECKED for each in graph.metadata_props):
        lines.append("ONNX Runtime runs it as PyTorch does.")
    elif find_spec("onnxruntime"):
        lines.append("It comes from the task's own `to_onnx`, so it was not checked.")
    else:
        log.warning("The file was not checked against PyTorch; that needs pip install onnxruntime")
    return lines


def _graph(model: SavedModel, threshold: float | None) -> Any:
    card, name = model.card, str(model.card.model)
    assert card.size is not None
    size = card.size[0], card.size[1]
    with _exporting(name):
        graph = model.task().to_onnx(model.module, size, threshold)
        if graph is None and not is_reference(name):
            export = provider_of(name, str(card.task), model.code).to_onnx
            graph = export and export(model.module, size, threshold)
        if graph is None and isinstance(model.recipe, ImageRecipe):
            graph = _as_it_is(model.module, size)
    if graph is None:
        raise FeedlineError(
            f"{model.file} is {name}, for {card.task}, which has no way to be exported. "
            f"{_BY_YOURSELF}"
        )
    return graph


@torch.no_grad()
def _as_it_is(model: nn.Module, size: Size) -> Any:
    """For a task that does not say how: the tensors that `model(images)` returns."""

    def named(output: Any) -> dict[str, Tensor]:
        if isinstance(output, list | tuple):
            output = {f"output_{number}": each for number, each in enumerate(output)}
        output = output if isinstance(output, Mapping) else {"output": output}
        return {str(name): each for name, each in output.items() if isinstance(each, Tensor)}

    if not (names := list(FromBytes(model, named)(example_images(size)[:2]))):
        raise FeedlineError("model(images) returns no tensors; give its task a `to_onnx`.")
    return onnx_graph(FromBytes(model, lambda output: tuple(named(output).values())), size, names)


def _described(value: Any) -> str:
    from onnx.helper import tensor_dtype_to_np_dtype

    tensor = value.type.tensor_type
    shape = ", ".join(str(dim.dim_param or dim.dim_value) for dim in tensor.shape.dim)
    return f"`{value.name}`: {tensor_dtype_to_np_dtype(tensor.elem_type)} [{shape}]"


@contextlib.contextmanager
def _exporting(name: str) -> Iterator[None]:
    """The exporters tell of their own internals, which the user can do nothing about."""
    loggers = [logging.getLogger(each) for each in ("torch.onnx", "torch.export", "onnxscript")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (FeedlineError, RuntimeError, TypeError) as error:
        raise FeedlineError(
            f"{name} cannot be exported, and nothing was written: {first_line(error)}"
        ) from error
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
