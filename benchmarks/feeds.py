"""feedline's side of each work, through its public interface."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

import feedline as fl
from benchmarks import quality
from benchmarks.data import DUBAI_CLASSES, photos
from benchmarks.peers import clips, crops, dino, masks, mosaics
from benchmarks.timing import WORKERS, Feed, delivered, rate_to_the_end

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
STAGES["instances"] = STAGES["detect"]


def plan(
    task: str, root: str | Path, batch_size: int, keys: dict[str, Any] | None = None, **stage: Any
) -> fl.Plan:
    """A plan of the task's work, too long to run out, with epochs as long as a real dataset's."""
    in_colour = task == "segment" and not Path(root, "classes.txt").exists()
    return fl.Plan(
        task=task,
        batch_size=batch_size,
        train=[
            {"path": str(root), "repeat": 10_000, "classes": DUBAI_CLASSES if in_colour else None}
        ],
        stages=[{"steps": 10**7, **STAGES[task], **stage}],
        **keys or {},
    )


def batches(loader: fl.Loader) -> Iterator[Any]:
    """The batches of one epoch after another."""
    while loader.steps is None or loader.step < loader.steps:
        yield from loader


def planned(task: str, root: str, batch_size: int, cache: bool) -> Feed:
    work = plan(task, root, batch_size)
    with fl.Loader(work, workers=WORKERS, cache=CACHE if cache else 0) as loader:
        yield from feed_of(batches(loader), task)


def later_passes(root: str, batch_size: int, cache: bool) -> Feed:
    """Crops, once every photo has been visited. A cache may take several passes to fill."""
    feed = planned("classify", root, batch_size, cache)
    for _ in range(math.ceil(len(photos(root)) / batch_size) * (5 if cache else 1)):
        next(feed)
    return feed


def job(
    root: str, batch_size: int, passes: list[str], cache: int | None = None, seed: int = 0
) -> dict[str, float]:
    """The rate of each of a new job's `passes` of crops, by its name."""
    stage = {"epochs": len(passes), **STAGES["classify"]}
    work = fl.Plan(task="classify", batch_size=batch_size, train=root, seed=seed, stages=[stage])
    with fl.Loader(work, workers=WORKERS, cache=cache) as loader:
        rates = {name: rate_to_the_end(feed_of(loader, "classify")) for name in passes}
        ids = [name for step in range(len(loader)) for name in loader.ids(step)]
    if len(set(ids)) < len(ids):
        raise ValueError("The first pass met some photos twice: give a whole number of batches.")
    return rates


def feed_of(batches: Iterable[Any], task: str) -> Feed:
    for batch in batches:
        getattr(batch, "masks", None)  # those of instances are expanded when they are read
        yield from delivered([batch.images], STAGES[task]["size"])


def psnr(root: Path) -> dict[float, float]:
    return quality.psnr_by_fraction(partial(_centre_crops, root))


def _centre_crops(root: Path, fraction: float) -> Iterator[quality.Crop]:
    crop = {"center_crop": {"fraction": fraction}}
    work = plan("classify", root, len(photos(root)), transforms=[crop])
    with fl.Loader(work, workers=0, cache=0) as loader:
        batch = loader.batch(0)
    images = batch.images.permute(0, 2, 3, 1).contiguous().numpy()
    for name, pixels in zip(batch.ids, images, strict=True):
        with Image.open(file := root / name.partition(":")[2]) as image:
            x, y, half = image.width / 2, image.height / 2, min(image.size) * fraction / 2
        yield file, (x - half, y - half, x + half, y + half), pixels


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
