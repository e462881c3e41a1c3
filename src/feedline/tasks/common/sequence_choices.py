"""What `init` writes for videos and scenes."""

from math import ceil

from feedline.loader.recipes.recipe import Defaults
from feedline.tools.init.choices import (
    Choice,
    Commented,
    Setting,
    adamw,
    clamp,
    multiple,
)
from feedline.tools.init.survey import Survey


def choose(data: Survey, setting: Setting, defaults: Defaults, name: str) -> Choice:
    """A video or scene gives many samples, so an epoch goes through a few of them many times."""
    batch_size, epoch_steps = (8, 1000) if setting.gpu else (4, 40)
    repeat = ceil(epoch_steps * batch_size / data.records)
    epochs = clamp(16 * epoch_steps * batch_size // data.records, 4, 16)
    zoom = min(1, max(defaults.size) / max(data.size) / (1 if setting.gpu else 2))
    size, half = ([max(16, multiple(side * z, 8)) for side in data.size] for z in (zoom, zoom / 2))
    stages: list[Commented] = [
        {
            "name": ("main", "small frames make most of the run quick"),
            "epochs": (epochs - epochs // 4, ""),
            "size": (half, "height and width"),
            "transforms": (defaults.transforms, ""),
        },
        {"name": ("finish", ""), "epochs": (epochs // 4, ""), "size": (size, "")},
    ]
    model: Commented = {"model": (name, 'a small baseline; or your own, as "module:build"')}
    return Choice(batch_size, stages, model | adamw(3e-3), repeat)
