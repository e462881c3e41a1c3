"""The commands that use a trained model."""

import json
from contextlib import closing, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from feedline.cli.options import (
    Best,
    Csv,
    DeepRange,
    Device,
    DiskCache,
    ModelPath,
    TrustCode,
    Workers,
    reading_data,
)
from feedline.cli.tables import plain
from feedline.system.terminal import console

Threshold = Annotated[
    float | None,
    Option(min=0.001, max=1, help="The lowest score of a box (0.25) or of one of several labels."),
]


class Format(StrEnum):
    onnx = "onnx"


def predict(
    model: ModelPath,
    files: Annotated[
        list[str],
        Argument(
            help="Images, videos, scenes, or folders, archives, tables or shards of them.",
            show_default=False,
        ),
    ],
    out: Annotated[
        Path | None, Option(help="A folder for pictures and videos of the results.")
    ] = None,
    frames: Annotated[bool, Option(help="With --out: also save each frame of a video.")] = True,
    csv: Csv = None,
    best: Best = False,
    threshold: Threshold = None,
    images: Annotated[
        list[str] | None, Option(metavar="PATH", help="For a table: where its images are.")
    ] = None,
    column: Annotated[
        str | None, Option(metavar="NAME", help="For a table or shards: the one with the images.")
    ] = None,
    range: DeepRange = None,
    masks: Annotated[
        str | None, Option(metavar="PATH", help="For inpainting: each video's holes.")
    ] = None,
    flow: Annotated[
        str | None, Option(metavar="PATH", help="For inpainting: each video's flow.")
    ] = None,
    scene_scale: Annotated[float | None, Option(help="For views: as in a plan.")] = None,
    trust_code: TrustCode = False,
    workers: Workers = None,
    disk_cache: DiskCache = None,
    device: Device = None,
) -> None:
    """Run a model on files, and print a line of JSON for each. Exits with 1 if any is bad."""
    from feedline.loader.workers.transfer import find_device
    from feedline.tools.predict import results
    from feedline.tools.predict.pictures import Pictures
    from feedline.tools.saved_model import open_model

    saved = open_model(model, best, trust_code, find_device(device))
    options: dict[str, Any] = {"masks": masks, "flow": flow, "scene_scale": scene_scale}
    options |= {"images": images, "columns": column and {"file": column}, "range": range}
    found = results(saved, files, threshold, workers, options, csv and csv.expanduser())
    pictures, failures = out and Pictures(out, saved, frames), 0
    with reading_data(disk_cache), closing(found), pictures or nullcontext():
        for result in found:
            line = {key: v for key, v in result.fields.items() if not getattr(v, "ndim", 0)}
            print(json.dumps(line | (pictures.save(result) if pictures else {})), flush=True)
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
    """Write a model that runs without feedline, and check it against PyTorch."""
    import torch

    from feedline.tools.export import export_onnx
    from feedline.tools.saved_model import open_model

    saved = open_model(model, best, trust_code, torch.device("cpu"))
    out = out.expanduser() if out else saved.file.with_suffix(f".{format}")
    summary = export_onnx(saved, out, threshold)
    print(f"Wrote {plain(out)}, which", *map(plain, summary), sep="\n")
