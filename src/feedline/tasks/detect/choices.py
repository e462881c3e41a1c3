"""What `init` writes for a detector."""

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
    batch_size = 8 if records < 500 or not gpu else 16 if records < 10_000 else 64
    size = clamp(multiple(max(data.size), 32), 128, 640 if gpu else 320)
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
    model = model_choice("yolox-s" if gpu else "yolox-nano", setting, "nano, tiny, s, m, l or x")
    every: Commented = {"val_every": (max(1, epochs // 10), "epochs")}
    return Choice(batch_size, stages, model | adamw(1e-3 if setting.pretrained else 2e-3) | every)
