"""A model as a single ONNX file that takes bytes."""

import contextlib
import json
import logging
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from feedline.errors import FeedlineError, first_line
from feedline.models.build import provider_of
from feedline.plan.tasks import task_class
from feedline.system.atomic import replacing
from feedline.system.usercode import is_reference
from feedline.tools.saved_model import SavedModel

LARGEST = 2**31  # bytes; protobuf holds no more

_BY_YOURSELF = "Give feedline.load_model(...).module to torch.onnx.export."


def export_onnx(model: SavedModel, out: Path, threshold: float | None = None) -> None:
    """`model` must be on the CPU. A detector leaves out the boxes that score under `threshold`."""
    if threshold is not None and not hasattr(task_class(model.data, model.code), "threshold"):
        raise FeedlineError(f"--threshold is for detectors, but {model.file} is none.")
    if out.suffix != ".onnx":
        raise FeedlineError(f"--out is {out}, but must name a file that ends in .onnx.")
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise FeedlineError("Exporting needs the extra feedline[onnx]: pip install onnx onnxscript")
    if model.file.stat().st_size >= LARGEST:
        raise FeedlineError(
            f"{model.file} is over the 2 GB that one ONNX file holds. {_BY_YOURSELF}"
        )
    card, name = model.card, str(model.card.model)
    assert card.size is not None
    arguments = model.module, (card.size[0], card.size[1]), threshold
    with _exporting(name):
        graph = model.task().to_onnx(*arguments)
        if graph is None and not is_reference(name):
            export = provider_of(name, str(card.task), model.code).to_onnx
            graph = export and export(*arguments)
    if graph is None:
        raise FeedlineError(
            f"{model.file} is {name}, for {card.task}, which has no way to be exported. "
            f"{_BY_YOURSELF}"
        )
    metadata = {"task": model.data, "classes": card.classes, "size": card.size}
    for key, value in (metadata | {"preprocessing": card.transforms}).items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    graph.doc_string = "`images` is uint8 [batch, 3, height, width], RGB. The metadata is JSON."
    with replacing(out) as stream:
        stream.write(graph.SerializeToString())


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
