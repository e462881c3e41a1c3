"""The command that draws a batch."""

from pathlib import Path
from typing import Annotated

from typer import Option

from feedline.cli.options import DiskCache, Overrides, PlanFile, reading_data
from feedline.cli.plans import load_plan


def show(
    plan: PlanFile,
    step: Annotated[
        int | None, Option(help="The step, or the number of a validation batch. By default, 0.")
    ] = None,
    stage: Annotated[str | None, Option(help="Draw this stage's first step.")] = None,
    split: Annotated[str, Option(help="train or val.")] = "train",
    samples: Annotated[int, Option(min=1, help="Draw no more samples than this.")] = 64,
    out: Annotated[Path, Option(help="The picture, a .png or .jpg file.")] = Path("batch.png"),
    overrides: Overrides = None,
    disk_cache: DiskCache = None,
) -> None:
    """Draw a batch as the model sees it."""
    from feedline.tools import show

    loaded = load_plan(plan, overrides)
    with reading_data(disk_cache):
        title = show.show(loaded, out, step=step, stage=stage, split=split, samples=samples)
    print(f"{title}: {out}")
