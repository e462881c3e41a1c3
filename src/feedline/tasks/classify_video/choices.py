"""What `init` writes for a classifier of videos."""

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


def choose(data: Survey, setting: Setting) -> Choice:
    """A video gives many clips, so an epoch of a few videos takes several of each."""
    records, gpu = data.records, setting.gpu
    batch_size, epoch_steps, samples = (16, 20, 150_000) if gpu else (8, 8, 4000)
    repeat = ceil(epoch_steps * batch_size / records)
    epochs = clamp(samples // (records * repeat), 10 if gpu else 4, 30 if gpu else 12)
    size = clamp(multiple(2 * min(data.size), 16), 64, 224 if gpu else 112)
    crop = {"random_resized_crop": {"scale": [0.5, 1.0]}}
    stage: Commented = {
        "epochs": (epochs * (1 if setting.pretrained else 3), ""),
        "size": (size, ""),
        "transforms": (
            [{"clip": {"frames": 8, "sampling": "segments"}}, crop, "flip"],
            "8 frames from all over the video; drop flip if mirroring changes a class",
        ),
    }
    name = "resnet50" if gpu and records >= 2000 else "resnet18"
    model = model_choice(name, setting, "any timm model; for motion, torchvision/r3d_18")
    return Choice(batch_size, [stage], model | adamw(1e-3), repeat)
