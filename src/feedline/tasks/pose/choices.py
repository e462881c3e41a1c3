"""What `init` writes for keypoints."""

from feedline.tasks.detect import rcnn_choices
from feedline.tools.init.choices import Choice, Commented, Setting
from feedline.tools.init.survey import Survey

ON_CPU = rcnn_choices.Schedule(longest=256, batch_size=4, steps=600)


def choose(data: Survey, setting: Setting) -> Choice:
    return rcnn_choices.choose(data, setting, "keypointrcnn", ON_CPU, _stages)


def _stages(epochs: int, size: Commented) -> list[Commented]:
    transforms = [{"affine": {"scale": [0.75, 1.25], "degrees": 10}}, "hsv", "flip"]
    return [{"name": ("main", ""), "epochs": (epochs, ""), **size, "transforms": (transforms, "")}]
