"""What `init` writes for a classifier."""

from feedline.models.timm_models import published_input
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
    records, gpu = data.records, setting.gpu
    batch_size = 16 if records < 500 else 64 if gpu else 32
    name = "resnet50" if gpu and records >= 2000 else "resnet18"
    published_size, crop_pct = published_input(name)
    # Small pictures are enlarged, since a ResNet reduces them 32 times.
    size = clamp(multiple(2 * min(data.size), 32), 64, published_size)
    epochs = clamp((300_000 if gpu else 30_000) // records, 10 if gpu else 4, 30 if gpu else 15)
    epochs *= 1 if setting.pretrained else 3
    finish = max(1, epochs // 5)
    stages: list[Commented] = [
        {
            "name": ("main", "small, strongly cropped pictures make most of the run quick"),
            "epochs": (epochs - finish, ""),
            "size": (max(64, multiple(size * 5 / 7, 32)), ""),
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
    model = model_choice(name, setting, "any timm model")
    return Choice(batch_size, stages, validation | model | adamw(1e-3))
