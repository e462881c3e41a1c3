"""Turning a network into an ONNX graph that takes bytes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from feedline.geometry.affine import Size
from feedline.models.normalisation import normalisation, scale_and_shift

OPSET = 18


class FromBytes(nn.Module):
    """`finish(model(images))`, for uint8 images."""

    def __init__(self, model: nn.Module, finish: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.model, self.finish = model, finish
        scale, shift = scale_and_shift(*normalisation(model), torch.device("cpu"))
        self.scale, self.shift = nn.Buffer(scale), nn.Buffer(shift)
        self.eval()

    def forward(self, images: Tensor) -> Any:
        return self.finish(self.model(images.float() * self.scale + self.shift))


def example_input(size: Size) -> tuple[Tensor]:
    return (torch.zeros(2, 3, *size, dtype=torch.uint8),)


def onnx_graph(module: FromBytes, size: Size, outputs: list[str]) -> Any:
    """For any batch size."""
    program = torch.onnx.export(
        module.to(memory_format=torch.contiguous_format),
        example_input(size),
        input_names=["images"],
        output_names=outputs,
        dynamic_shapes=({0: "batch"},),
        opset_version=OPSET,
        verbose=False,
    )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths in them
    return graph
