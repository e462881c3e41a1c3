"""What `init` writes for a segmenter."""

from math import ceil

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

LEAST_STEPS = 50  #: in an epoch; a picture gives many crops, so a few are gone through many times


def choose(data: Survey, setting: Setting) -> Choice:
    gpu, batch_size = setting.gpu, 16 if setting.gpu and data.records >= 500 else 8
    side = clamp(multiple(min(data.size), 32), 64, 640 if gpu else 256)
    crop = min(side, 512 if gpu else 128)
    repeat = ceil(LEAST_STEPS * batch_size / data.records)
    epoch_steps = data.records * repeat // batch_size
    epochs = clamp((20_000 if gpu else 600) // epoch_steps, 10 if gpu else 3, 60)
    epochs *= 1 if setting.pretrained else 2
    stage: Commented = {
        "name": ("main", ""),
        "epochs": (epochs, ""),
        "size": (crop, "of the crops; a multiple of 32"),
        "transforms": (
            [{"random_crop": {"short_side": side, "scale": [0.7, 1.4]}}, "flip"],
            "raise short_side for fine detail; add vflip and rot90 for views from above",
        ),
    }
    keys: Commented = {
        "val_size": (side, "of the windows"),
        "val_window": ({"overlap": 0.25}, "whole pictures, at the scale of training"),
        "loss": ({"name": "cross_entropy", "dice": 1}, "Dice looks after the rare classes"),
        **model_choice("smp/unet", setting, "on resnet18; `args: {encoder: NAME}` takes timm's"),
    }
    return Choice(batch_size, [stage], keys | adamw(1e-3), repeat)
