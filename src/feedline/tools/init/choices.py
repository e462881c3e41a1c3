"""Each task's model, stages and optimizer, scaled to the data and the machine."""

from collections.abc import Callable
from math import ceil
from typing import Any, NamedTuple

from feedline.models.timm_models import published_input
from feedline.plan.tasks import RECIPES
from feedline.tasks.table import TASKS
from feedline.tools.init.survey import Survey

#: Keys of the plan, each with its value and a comment. Stages are lists of such.
Commented = dict[str, tuple[Any, str]]

_DOWNLOAD = "downloaded once; without a network, give `weights: FILE`"


class Setting(NamedTuple):
    gpu: bool
    pretrained: bool


class Choice(NamedTuple):
    batch_size: int
    stages: list[Commented]
    training: Commented
    repeat: int = 1  #: of every source


def classify(data: Survey, setting: Setting) -> Choice:
    records, gpu = data.records, setting.gpu
    batch_size = 16 if records < 500 else 64 if gpu else 32
    name = "resnet50" if gpu and records >= 2000 else "resnet18"
    published_size, crop_pct = published_input(name)
    # Small pictures are enlarged, since a ResNet reduces them 32 times.
    size = _clamp(_multiple(2 * min(data.size), 32), 64, published_size)
    epochs = _clamp((300_000 if gpu else 30_000) // records, 10 if gpu else 4, 30 if gpu else 15)
    epochs *= 1 if setting.pretrained else 3
    finish = max(1, epochs // 5)
    stages: list[Commented] = [
        {
            "name": ("main", "small, strongly cropped pictures make most of the run quick"),
            "epochs": (epochs - finish, ""),
            "size": (max(64, _multiple(size * 5 / 7, 32)), ""),
            "transforms": (
                [{"random_resized_crop": {"scale": [0.35, 1.0]}}, "flip"],
                "drop flip if mirroring changes a class",
            ),
        },
        {
            "name": ("finish", "as the pictures will be seen in use"),
            "epochs": (finish, ""),
            "size": (size, ""),
            "transforms": ([{"random_resized_crop": {"scale": [0.7, 1.0]}}, "flip"], ""),
        },
    ]
    crop = [{"center_crop": {"fraction": crop_pct}}]
    validation: Commented = {"val_transforms": (crop, f"the crop_pct that timm gives {name}")}
    model = _model(name, setting, "any timm model")
    return Choice(batch_size, stages, validation | model | _adamw(1e-3))


def detect(data: Survey, setting: Setting) -> Choice:
    records, gpu = data.records, setting.gpu
    batch_size = 8 if records < 500 or not gpu else 16 if records < 10_000 else 64
    size = _clamp(_multiple(max(data.size), 32), 128, 640 if gpu else 320)
    epochs = _clamp((500_000 if gpu else 8_000) // records, 30 if gpu else 6, 100)
    epochs *= 1 if setting.pretrained else 2
    finish = max(1, epochs // 5)
    stages: list[Commented] = [
        {
            "name": ("mosaic", "four pictures in one, at random scales"),
            "epochs": (epochs - finish, ""),
            "size": (size, "a multiple of 32; raise it for small objects"),
            "transforms": (["mosaic", {"affine": {"scale": [0.5, 1.5]}}, "hsv", "flip"], ""),
        },
        {
            "name": ("clean", "as the pictures will be seen in use"),
            "epochs": (finish, ""),
            "transforms": (["letterbox", "hsv", "flip"], ""),
            "flags": ({"l1_loss": True}, ""),
        },
    ]
    model = _model("yolox-s" if gpu else "yolox-nano", setting, "nano, tiny, s, m, l or x")
    every: Commented = {"val_every": (max(1, epochs // 10), "epochs")}
    return Choice(batch_size, stages, model | _adamw(1e-3 if setting.pretrained else 2e-3) | every)


def sequences(data: Survey, setting: Setting) -> Choice:
    """A video or scene gives many samples, so an epoch goes through a few of them many times."""
    defaults = RECIPES[data.task].defaults(None)
    batch_size, epoch_steps = (8, 1000) if setting.gpu else (4, 40)
    repeat = ceil(epoch_steps * batch_size / data.records)
    epochs = _clamp(16 * epoch_steps * batch_size // data.records, 4, 16)
    zoom = min(1, max(defaults.size) / max(data.size) / (1 if setting.gpu else 2))
    size, half = ([max(16, _multiple(side * z, 8)) for side in data.size] for z in (zoom, zoom / 2))
    stages: list[Commented] = [
        {
            "name": ("main", "small frames make most of the run quick"),
            "epochs": (epochs - epochs // 4, ""),
            "size": (half, "height and width"),
            "transforms": (defaults.transforms, ""),
        },
        {"name": ("finish", ""), "epochs": (epochs // 4, ""), "size": (size, "")},
    ]
    name = TASKS[data.task]().defaults(None, batch_size)["model"]
    model: Commented = {"model": (name, 'a small baseline; or your own, as "module:build"')}
    return Choice(batch_size, stages, model | _adamw(3e-3), repeat)


CHOICES: dict[str, Callable[[Survey, Setting], Choice]] = {
    "classify": classify,
    "detect": detect,
    "inpaint": sequences,
    "views": sequences,
}


def _model(name: str, setting: Setting, others: str) -> Commented:
    comment = f"{others}. Its weights are {_DOWNLOAD}" if setting.pretrained else others
    return {"model": ({"name": name, "pretrained": setting.pretrained}, comment)}


def _adamw(lr: float) -> Commented:
    return {
        "optimizer": ({"name": "adamw", "lr": lr, "weight_decay": 0.05, "decay_biases": False}, ""),
        "schedule": ({"name": "cosine", "warmup_epochs": 1}, ""),
    }


def _multiple(value: float, step: int) -> int:
    return step * round(value / step)


def _clamp(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)
