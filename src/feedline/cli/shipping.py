"""The commands that use a trained model."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from feedline.cli.options import Best, Device, ModelPath, TrustCode, Workers
from feedline.cli.tables import plain
from feedline.system.terminal import console

Threshold = Annotated[
    float | None, Option(min=0.001, max=1, help="A detector's lowest score. By default, 0.25.")
]


class Format(StrEnum):
    onnx = "onnx"


def predict(
    model: ModelPath,
    files: Annotated[
        list[Path], Argument(help="Images, videos, scenes or folders of them.", show_default=False)
    ],
    out: Annotated[Path | None, Option(help="A folder for pictures of the results.")] = None,
    best: Best = False,
    threshold: Threshold = None,
    masks: Annotated[Path | None, Option(help="For inpainting: each video's holes.")] = None,
    flow: Annotated[Path | None, Option(help="For inpainting: each video's flow.")] = None,
    scene_scale: Annotated[float | None, Option(help="For views: as in a plan.")] = None,
    trust_code: TrustCode = False,
    workers: Workers = None,
    device: Device = None,
) -> None:
    """Run a model on files, and print a line of JSON for each. Exits with 1 if any is bad."""
    from feedline.loader.workers.transfer import find_device
    from feedline.tools.predict import results
    from feedline.tools.predict.pictures import Pictures
    from feedline.tools.saved_model import open_model

    saved = open_model(model, best, trust_code, find_device(device))
    pictures = out and Pictures(out, saved)
    options = {"masks": masks, "flow": flow, "scene_scale": scene_scale}
    failures = 0
    for result in results(saved, files, threshold, workers, options):
        line = {key: value for key, value in result.fields.items() if not getattr(value, "ndim", 0)}
        if pictures and (written := pictures.save(result)):
            line["pictures"] = written
        print(json.dumps(line), flush=True)
        failures += "error" in line
    if failures:
        console().print(f'Bad files: {failures:,}. Their lines have an "error".', style="red")
        raise Exit(1)


def export(
    model: ModelPath,
    format: Annotated[Format, Option(help="What to export to.")] = Format.onnx,
    out: Annotated[Path | None, Option(help="By default, beside the model file.")] = None,
    best: Best = False,
    threshold: Threshold = None,
    trust_code: TrustCode = False,
) -> None:
    """Write a model that runs without feedline."""
    import torch

    from feedline.tools.export import export_onnx
    from feedline.tools.saved_model import open_model

    saved = open_model(model, best, trust_code, torch.device("cpu"))
    out = out.expanduser() if out else saved.file.with_suffix(f".{format}")
    export_onnx(saved, out, threshold)
    shape = ", ".join(map(str, saved.card.size or ()))
    print(f"Wrote {plain(out)}. Its input `images` is uint8 [batch, 3, {shape}], RGB.")
