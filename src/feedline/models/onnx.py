"""Turning a network into an ONNX graph that takes bytes, and checking it against PyTorch."""

import contextlib
import io
import json
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from feedline.errors import FeedlineError, first_line
from feedline.geometry.affine import Size
from feedline.models.normalisation import normalisation, scale_and_shift

OPSET = 18
CHECKED = "checked_against"  #: in the metadata of a graph that agreed with PyTorch

Arrays = dict[str, NDArray[Any]]
Inputs = dict[str, Tensor]
#: From ONNX's outputs and PyTorch's: how they differ, if by more than rounding.
Compare = Callable[[Arrays, Arrays], str | None]


class FromBytes(nn.Module):
    """`finish(model(images))`, for uint8 images."""

    def __init__(self, model: nn.Module, finish: Callable[[Any], Any]) -> None:
        super().__init__()
        self.model, self.finish = model, finish
        scale, shift = scale_and_shift(*normalisation(model), torch.device("cpu"))
        self.scale, self.shift = nn.Buffer(scale), nn.Buffer(shift)
        self.eval()

    def forward(self, images: Tensor) -> Any:
        return self.finish(self.model(self.floats(images)))

    def floats(self, images: Tensor) -> Tensor:
        return images.float() * self.scale + self.shift


def example_images(size: Size) -> Tensor:
    """uint8 [6, 3, H, W], from dark to bright and from coarse to fine."""
    generator, images = torch.Generator().manual_seed(0), []
    for cells, low, high in zip(
        (4, 16, 2, 8, 32, 6), (0, 0, 0, 170, 0, 60), (255, 255, 90, 255, 255, 200), strict=True
    ):
        colours = torch.rand(2, 3, cells, cells, generator=generator)
        blocks = functional.interpolate(colours[:1], size)
        shades = functional.interpolate(colours[1:], size, mode="bilinear")
        images.append(low + (high - low) * (0.7 * blocks + 0.3 * shades))
    return torch.cat(images).to(torch.uint8)


def onnx_graph(module: nn.Module, size: Size, outputs: list[str]) -> Any:
    """For any batch size."""
    return checked_graph(module, {"images": example_images(size)}, outputs)


def captured(module: nn.Module, inputs: Inputs, outputs: list[str]) -> Any:
    with contextlib.redirect_stderr(io.StringIO()):  # where it prints the graph if it fails
        program = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=({0: "batch"},) * len(inputs),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths in them
    return graph


def traced(module: nn.Module, inputs: Inputs, outputs: list[str], batched: bool = True) -> Any:
    """The older exporter takes more Python, but records only the branches that `inputs` take."""
    import onnx

    stream: Any = io.BytesIO()
    torch.onnx.export(
        module,
        tuple(inputs.values()),
        stream,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs) if batched},
        opset_version=OPSET,
        dynamo=False,
    )
    return onnx.load_from_string(stream.getvalue())


def difference(found: Arrays, wanted: Arrays) -> str | None:
    for name, right in wanted.items():
        if found[name].shape != right.shape:
            return f"`{name}` is {list(found[name].shape)} in place of {list(right.shape)}"
        is_float, finite = right.dtype.kind == "f", np.isfinite(right)
        own, right = found[name][finite].astype(float), right[finite].astype(float)
        rounding = 1e-5 + 5e-3 * np.ptp(right) if is_float and right.size else 0
        wrong = ~np.isclose(own, right, rtol=1e-4 * is_float, atol=rounding)
        if wrong.sum() > right.size * (0.001 if is_float else 0.01):  # near ties fall either way
            return f"`{name}` is off by up to {np.abs(own - right).max():.3g}"
    return None


def checked_graph(
    module: nn.Module,
    inputs: Inputs,
    outputs: list[str],
    exporters: Sequence[Callable[[nn.Module, Inputs, list[str]], Any]] = (captured, traced),
    compare: Compare = difference,
) -> Any:
    """The first exporter's graph that ONNX Runtime runs as PyTorch runs `module`.

    It is made from two of the six `inputs`, and tried on a batch of three others and on one of one.
    """
    module.to(memory_format=torch.contiguous_format)
    example, *trials = (
        {name: each[rows] for name, each in inputs.items()}
        for rows in (slice(2), slice(2, 5), slice(5, 6))
    )
    wanted = [_outputs_of(module, trial, outputs) for trial in trials]
    if any(np.isnan(array).all() for array in wanted[0].values()):
        raise FeedlineError("it gives only NaN, in PyTorch too; its training has diverged.")
    faults = []
    for export in exporters:
        try:
            graph = export(module, example, outputs)
            if not find_spec("onnxruntime"):
                return graph
            found = map(partial(_run, _session(graph), outputs), trials)
            differences = list(filter(None, map(compare, found, wanted)))
        except Exception as error:  # the exporters and the runtime share no class of error
            faults.append(f"{first_line(error.__cause__ or error)[:300].rstrip('.')}.")
            continue
        if not differences:
            _fix_shapes(graph, wanted)
            graph.metadata_props.add(key=CHECKED, value=json.dumps(f"torch {torch.__version__}"))
            return graph
        faults.insert(
            0,
            f"as ONNX it disagrees with PyTorch: {differences[0]}. The usual causes are an `if` or "
            "a loop on a tensor's values, NumPy or `.item()` in `forward`, and randomness.",
        )
    raise FeedlineError(faults[0])


@torch.no_grad()
def _outputs_of(module: nn.Module, inputs: Inputs, names: list[str]) -> Arrays:
    output = module(*inputs.values())
    tensors = [output] if isinstance(output, Tensor) else output
    return {name: each.numpy() for name, each in zip(names, tensors, strict=True)}


def _fix_shapes(graph: Any, trials: Sequence[Arrays]) -> None:
    """Tracing leaves a made-up name in place of a length that it could not work out."""
    for output in graph.graph.output:
        shapes = (each[output.name].shape for each in trials)
        for dim, *lengths in zip(output.type.tensor_type.shape.dim, *shapes, strict=False):
            if len(set(lengths)) == 1:
                dim.dim_value = lengths[0]


def _session(graph: Any) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    return onnxruntime.InferenceSession(
        graph.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def _run(session: Any, names: list[str], inputs: Inputs) -> Arrays:
    arrays = session.run(names, {name: each.numpy() for name, each in inputs.items()})
    return dict(zip(names, arrays, strict=True))
