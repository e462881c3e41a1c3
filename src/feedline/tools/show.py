"""Drawing one batch of a plan."""

from math import ceil, sqrt
from pathlib import Path

from PIL import Image

from feedline.errors import FeedlineError, suggest
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.opening.data import open_data
from feedline.plan.plan import Plan
from feedline.report.cards import cards, make_aside
from feedline.report.sheet import sheet
from feedline.report.wording import stage_summary
from feedline.system.atomic import replacing, writing

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
SPLITS = ("train", "val")


def show(
    plan: Plan, out: Path, *, step: int | None, stage: str | None, split: str, samples: int
) -> str:
    """Draw up to `samples` of a batch, by default the first, into `out`. Gives the title."""
    if out.suffix.lower() not in FORMATS:
        raise FeedlineError(f"--out is {out}, but must end in .png or .jpg.")
    if split not in SPLITS:
        raise FeedlineError(f'--split is "{split}"; {suggest(split, SPLITS, "splits")}')
    if stage is not None and (step is not None or split == "val"):
        raise FeedlineError("--stage picks a training step, so it goes without --step or --split.")
    builder = PlanBatchBuilder(plan, open_data(plan), training=split == "train")
    timeline = builder.stream.timeline
    step = (step or 0) if stage is None else builder.span_of(stage).first_step
    if not timeline.has(step):
        kind = "step" if split == "train" else "validation batch"
        raise FeedlineError(
            f"There is no {kind} {step:,}; they run from 0 to {(timeline.steps or 0) - 1:,}."
        )
    draws = builder.stream.draws(step)
    batch = make_aside(builder, step, draws[:samples])
    title = (
        f"Step {step:,} · epoch {batch.epoch:,} · stage {batch.stage}"
        if split == "train"
        else f"Validation batch {step:,}"
    )
    shown = len(batch.ids)
    if shown < len(draws):
        title += f" · {shown} of {len(draws):,} samples"
    side = min(640, max(128, 2560 // ceil(sqrt(shown))))
    keys = builder.stages[timeline.stage(step)]
    as_crops = split == "train" and bool(keys.crops)
    drawn = cards(builder.recipe, batch, builder.classes, side, crops=as_crops)
    _save(sheet(drawn, title, stage_summary(keys, batch)), out)
    return title


def _save(picture: Image.Image, out: Path) -> None:
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as stream:
        picture.save(stream, FORMATS[out.suffix.lower()], quality=92, compress_level=3)
