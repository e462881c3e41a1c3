"""What `init` writes for a detector."""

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

MOST_BOXES = 50  #: in a picture, for DETR, which has 100 queries


def choose(data: Survey, setting: Setting) -> Choice:
    records, gpu = data.records, setting.gpu
    batch_size = 8 if records < 500 or not gpu else 16 if records < 10_000 else 64
    size = clamp(multiple(max(data.size), 32), 128, 640 if gpu else 320)
    suits_detr = records < SMALL and size >= 320 and _most_boxes(data) <= MOST_BOXES
    if suits_detr and can_use_transformers(setting):
        return _detr(records, size)
    epochs = clamp((500_000 if gpu else 8_000) // records, 30 if gpu else 6, 100)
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
    hint = "; with feedline[transformers], init chooses DETR" * (suits_detr and setting.pretrained)
    model = model_choice(
        "yolox-s" if gpu else "yolox-nano", setting, f"nano, tiny, s, m, l or x{hint}"
    )
    every: Commented = {"val_every": (max(1, epochs // 10), "epochs")}
    return Choice(batch_size, stages, model | adamw(1e-3 if setting.pretrained else 2e-3) | every)


def _detr(records: int, size: int) -> Choice:
    epochs = clamp(1200 // records, 6, 60)
    stage: Commented = {
        "name": ("main", ""),
        "epochs": (epochs, ""),
        "size": (size, "raise it for small objects"),
        "transforms": (["flip", "letterbox"], ""),
    }
    model = transformers_choice(
        "facebook/detr-resnet-50", "for few pictures; `freeze: []` trains its backbone too"
    )
    return Choice(4, [stage], model | {"val_every": (max(1, epochs // 6), "epochs")})


def _most_boxes(data: Survey) -> int:
    return max(len(record.boxes) for entry in data.entries for record in entry.source)
