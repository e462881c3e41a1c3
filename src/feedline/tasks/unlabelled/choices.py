"""What `init` writes for unlabelled pictures: SimCLR's two crops."""

from feedline.tools.init.choices import Choice, Commented, Setting, adamw, clamp, multiple
from feedline.tools.init.survey import Survey

JITTER = {"brightness": 0.8, "contrast": 0.8, "saturation": 0.8, "hue": 0.2, "p": 0.8}


def choose(data: Survey, setting: Setting) -> Choice:
    size = clamp(multiple(min(data.size), 32), 32, 224 if setting.gpu else 96)
    transforms = ["random_resized_crop", "flip", {"color_jitter": JITTER}, "grayscale"]
    stage: Commented = {
        "epochs": (100 if setting.gpu else 20, ""),
        "size": (size, ""),
        "transforms": (transforms + ["blur"] * (size > 96), ""),
        "crops": (
            {"views": {"count": 2}},
            'for the loss of your `task: "module:Class"`, a subclass of feedline.tasks.Unlabelled',
        ),
    }
    batch_size = min(256 if setting.gpu else 64, max(2, data.records // 4))
    model: Commented = {"model": ("resnet18", "any timm model, which gives its features")}
    return Choice(batch_size, [stage], model | adamw(1e-3))
