"""feedline's side of each work, through its public interface."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import feedline as fl
from benchmarks.data import DUBAI_CLASSES
from benchmarks.peers import clips, crops, dino, masks, mosaics
from benchmarks.timing import WORKERS, Feed, delivered

CACHE = "4GB"
STAGES: dict[str, dict[str, Any]] = {
    "classify": {"size": (crops.SIDE, crops.SIDE), "transforms": ["random_resized_crop", "flip"]},
    "detect": {"size": mosaics.SIZE, "transforms": ["mosaic", "affine", "mixup", "hsv", "flip"]},
    "segment": {
        "size": (masks.SIDE, masks.SIDE),
        "transforms": [
            {"random_crop": {"short_side": masks.SHORT_SIDE, "scale": masks.SCALE}},
            "flip",
        ],
    },
    "inpaint": {
        "size": clips.SIZE,
        "transforms": [{"clip": {"frames": clips.FRAMES, "sampling": "consecutive"}}, "resize"],
    },
}


def plan(task: str, root: str | Path, batch_size: int, **stage: Any) -> fl.Plan:
    """A plan of the task's work, too long to run out, with epochs as long as a real dataset's."""
    in_colour = task == "segment" and not Path(root, "classes.txt").exists()
    return fl.Plan(
        task=task,
        batch_size=batch_size,
        train=[
            {"path": str(root), "repeat": 10_000, "classes": DUBAI_CLASSES if in_colour else None}
        ],
        stages=[{"steps": 10**7, **STAGES[task], **stage}],
    )


def batches(loader: fl.Loader) -> Iterator[Any]:
    """The batches of one epoch after another."""
    while loader.steps is None or loader.step < loader.steps:
        yield from loader


def planned(task: str, root: str, batch_size: int, cache: bool) -> Feed:
    work = plan(task, root, batch_size)
    with fl.Loader(work, workers=WORKERS, cache=CACHE if cache else 0) as loader:
        yield from delivered((batch.images for batch in batches(loader)), STAGES[task]["size"])


def dino_crops() -> dict[str, Any]:
    jitter = {"color_jitter": {**dino.JITTER, "p": dino.JITTER_CHANCE}}
    return {
        name: {
            "count": group.crops,
            "size": group.side,
            "transforms": [
                {"random_resized_crop": {"scale": group.area}},
                "flip",
                jitter,
                {"grayscale": {"p": dino.GREY_CHANCE}},
                {"blur": {"sigma": dino.SIGMA, "p": group.blur}},
                *([{"solarize": {"p": group.solarize}}] if group.solarize else []),
            ],
        }
        for name, group in dino.GROUPS.items()
    }


def several_crops(root: str, batch_size: int, cache: bool) -> Feed:
    work = plan("classify", root, batch_size, size=None, transforms=None, crops=dino_crops())
    with fl.Loader(work, workers=WORKERS, cache=CACHE if cache else 0) as loader:
        yield from dino.feed_of(batch.crops.values() for batch in batches(loader))


def drop_in(root: str, batch_size: int) -> Feed:
    with fl.Loader(crops.PillowPhotos(root), batch_size=batch_size, workers=WORKERS) as loader:
        yield from crops.feed_of(batches(loader))
