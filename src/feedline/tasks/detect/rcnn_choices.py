"""What `init` writes for a Mask R-CNN or a Keypoint R-CNN."""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple

from feedline.tools.init.choices import (
    SMALL,
    Choice,
    Commented,
    Setting,
    clamp,
    model_choice,
    multiple,
)
from feedline.tools.init.survey import Survey

LEAST_SAMPLES = 80  #: in an epoch; fewer pictures are gone through several times

#: A model whose step takes a CPU under a second.
LIGHT = {
    "backbone": "resnet18",
    "channels": 64,
    "head": [64] * 4,
    "smallest_anchor": 16,
    "rpn_pre_nms_top_n_train": 300,
    "rpn_pre_nms_top_n_test": 300,
    "rpn_post_nms_top_n_train": 200,
    "rpn_post_nms_top_n_test": 300,  # with fewer, small objects crowd out the large
    "box_batch_size_per_image": 64,
}


class Schedule(NamedTuple):
    longest: int  #: side of a picture
    batch_size: int
    steps: int


def choose(
    data: Survey,
    setting: Setting,
    kind: str,
    on_cpu: Schedule,
    stages: Callable[[int, Commented], list[Commented]],
) -> Choice:
    """`kind` is maskrcnn or keypointrcnn. `stages` is given the epochs, and the key `size`."""
    gpu = setting.gpu
    longest, batch_size, steps = (
        Schedule(800, 8 if data.records >= SMALL else 4, 20_000) if gpu else on_cpu
    )
    longest = clamp(multiple(max(data.size), 32), 128, longest)
    size = [32 * ceil(side * longest / max(data.size) / 32) for side in data.size]
    repeat = ceil(LEAST_SAMPLES / data.records)
    epochs = clamp(steps // (data.records * repeat // batch_size), 12 if gpu else 2, 50)
    epochs *= 1 if setting.pretrained else 2
    if gpu:
        others = f"torchvision/{kind} takes a timm `backbone` under `args`"
        model = model_choice(f"torchvision/{kind}_resnet50_fpn", setting, others)
    else:
        keys = {"name": f"torchvision/{kind}", "pretrained": setting.pretrained, "args": LIGHT}
        model = {"model": (keys, "made light for a CPU; `backbone` is any of timm's")}
    shape = "height and width, as most pictures are shaped; raise it for small objects"
    every: Commented = {"val_every": (max(1, epochs // 5), "epochs")}
    return Choice(batch_size, stages(epochs, {"size": (size, shape)}), model | every, repeat)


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
