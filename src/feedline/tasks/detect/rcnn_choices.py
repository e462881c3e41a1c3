"""What `init` writes for a Mask R-CNN or a Keypoint R-CNN."""

from math import ceil

from feedline.tools.init.choices import Choice, Commented, Setting, clamp, model_choice, multiple
from feedline.tools.init.survey import Survey

LEAST_STEPS = 20  #: in an epoch; fewer pictures are gone through several times

#: A model whose step takes a CPU under a second.
LIGHT = {
    "backbone": "resnet18",
    "channels": 64,
    "head": [64] * 4,
    "smallest_anchor": 16,
    "rpn_pre_nms_top_n_train": 300,
    "rpn_pre_nms_top_n_test": 300,
    "rpn_post_nms_top_n_train": 200,
    "rpn_post_nms_top_n_test": 100,
    "box_batch_size_per_image": 64,
}


def choose(data: Survey, setting: Setting, kind: str) -> Choice:
    """`kind` is maskrcnn or keypointrcnn."""
    gpu, batch_size = setting.gpu, 8 if setting.gpu and data.records >= 500 else 4
    longest = clamp(multiple(max(data.size), 32), 128, 800 if gpu else 256)
    size = [32 * ceil(side * longest / max(data.size) / 32) for side in data.size]
    repeat = ceil(LEAST_STEPS * batch_size / data.records)
    epoch_steps = data.records * repeat // batch_size
    epochs = clamp((20_000 if gpu else 600) // epoch_steps, 12 if gpu else 2, 50)
    epochs *= 1 if setting.pretrained else 2
    affine = {"affine": {"scale": [0.75, 1.25], "degrees": 10}}
    stage: Commented = {
        "name": ("main", ""),
        "epochs": (epochs, ""),
        "size": (size, "height and width, as most pictures are shaped; raise it for small objects"),
        "transforms": ([affine, "hsv", "flip"], ""),
    }
    if gpu:
        others = f"torchvision/{kind} takes a timm `backbone` under `args`"
        model = model_choice(f"torchvision/{kind}_resnet50_fpn", setting, others)
    else:
        keys = {"name": f"torchvision/{kind}", "pretrained": setting.pretrained, "args": LIGHT}
        model = {"model": (keys, "made light for a CPU; `backbone` is any of timm's")}
    return Choice(
        batch_size, [stage], model | {"val_every": (max(1, epochs // 5), "epochs")}, repeat
    )


def demo_model(kind: str) -> str:
    """The end of a demo's plan: a model that learns in a minute, without any download."""
    return f"""\
model:
  name: torchvision/{kind}
  args:
    backbone: test_resnet                     # any of timm's
    channels: 32
    head: [32, 32, 32]
    smallest_anchor: 32
    rpn_pre_nms_top_n_train: 100
    rpn_pre_nms_top_n_test: 100
    rpn_post_nms_top_n_test: 50
    box_batch_size_per_image: 32
optimizer: {{lr: 3e-3}}
"""
