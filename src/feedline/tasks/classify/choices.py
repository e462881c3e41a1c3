"""What `init` writes for a classifier."""

from feedline.models.timm_models import published_input
from feedline.tools.init.choices import (
    SMALL,
    Choice,
    Commented,
    Setting,
    adamw,
    can_use_transformers,
    clamp,
    model_choice,
    multiple,
    transformers_choice,
)
from feedline.tools.init.survey import Survey


def choose(data: Survey, setting: Setting) -> Choice:
    records, gpu = data.records, setting.gpu
    suits_dinov2 = records < SMALL and min(data.size) >= 112
    if suits_dinov2 and can_use_transformers(setting):
        return _frozen_dinov2(records)
    batch_size = 16 if records < 500 else 64 if gpu else 32
    name = "resnet50" if gpu and records >= 2000 else "resnet18"
    published_size, crop_pct = published_input(name)
    # Small pictures are enlarged, since a ResNet reduces them 32 times.
    size = clamp(multiple(2 * min(data.size), 32), 64, published_size)
    epochs = clamp((300_000 if gpu else 30_000) // records, 10 if gpu else 4, 30 if gpu else 15)
    epochs *= 1 if setting.pretrained else 3
    finish = max(1, epochs // 5)
    stages = _stages(epochs - finish, max(64, multiple(size * 5 / 7, 32)), finish, size)
    crop = [{"center_crop": {"fraction": crop_pct}}]
    validation: Commented = {"val_transforms": (crop, f"the crop_pct that timm gives {name}")}
    hint = "; with feedline[transformers], init chooses DINOv2" * (
        suits_dinov2 and setting.pretrained
    )
    model = model_choice(name, setting, f"any timm model{hint}")
    return Choice(batch_size, stages, validation | model | adamw(1e-3))


def _frozen_dinov2(records: int) -> Choice:
    epochs = clamp(1000 // records, 5, 30)
    stages = _stages(epochs - epochs // 5, 168, epochs // 5, 224)  # its patches are 14 pixels
    stages[0]["freeze"] = ("backbone", "only the head learns, in both stages")
    return Choice(16, stages, transformers_choice("facebook/dinov2-small", "for few photos"))


def _stages(epochs: int, small_size: int, finish: int, size: int) -> list[Commented]:
    return [
        {
            "name": ("main", "small, strongly cropped pictures make most of the run quick"),
            "epochs": (epochs, ""),
            "size": (small_size, ""),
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
