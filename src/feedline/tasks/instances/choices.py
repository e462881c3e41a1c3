"""What `init` writes for instance masks."""

from feedline.tasks.detect import rcnn_choices
from feedline.tools.init.choices import SMALL, Choice, Commented, Setting
from feedline.tools.init.survey import Survey

ON_CPU = rcnn_choices.Schedule(longest=320, batch_size=2, steps=1300)


def choose(data: Survey, setting: Setting) -> Choice:
    def stages(epochs: int, size: Commented) -> list[Commented]:
        is_brief = setting.pretrained and not setting.gpu and data.records < SMALL
        finish = max(1, 3 * epochs // 5 if is_brief else epochs // 5)
        affine = {"affine": {"scale": [0.8, 1.25], "degrees": 0, "shear": 0}}
        main: Commented = {"name": ("main", ""), "epochs": (epochs - finish, ""), **size}
        clean: Commented = {
            "name": ("clean", "as the pictures will be seen in use"),
            "epochs": (finish, ""),
            "transforms": (["flip", "letterbox"], ""),
        }
        if is_brief:
            clean["freeze"] = (
                "backbone",
                "the new heads need the most steps, and these are cheaper",
            )
        return [main | {"transforms": ([affine, "hsv", "flip"], "")}, clean]

    return rcnn_choices.choose(data, setting, "maskrcnn", ON_CPU, stages)
