"""What `init` writes for a task whose labels a crop could falsify."""

from typing import Any

from feedline.tools.init.choices import (
    Choice,
    Commented,
    Setting,
    adamw,
    clamp,
    model_choice,
    multiple,
)
from feedline.tools.init.survey import Survey

SIDE = 224  #: that ResNets were published for


def choose_uncropped(data: Survey, setting: Setting, transforms: tuple[list[Any], str]) -> Choice:
    records, gpu = data.records, setting.gpu
    batch_size = 16 if records < 500 else 64 if gpu else 32
    name = "resnet50" if gpu and records >= 2000 else "resnet18"
    # About the published area, in the pictures' shape. Small ones are enlarged, but at most twice.
    zoom = min(2, SIDE / (data.size[0] * data.size[1]) ** 0.5)
    height, width = (clamp(multiple(side * zoom, 32), 64, 2 * SIDE) for side in data.size)
    epochs = clamp((300_000 if gpu else 30_000) // records, 10 if gpu else 4, 30 if gpu else 15)
    stage: Commented = {
        "epochs": (epochs * (1 if setting.pretrained else 3), ""),
        "size": (
            height if height == width else [height, width],
            "whole pictures, stretched to this",
        ),
        "transforms": transforms,
    }
    return Choice(batch_size, [stage], model_choice(name, setting, "any timm model") | adamw(1e-3))
