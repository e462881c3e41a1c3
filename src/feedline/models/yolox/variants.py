"""The six sizes of YOLOX, by name."""

from collections.abc import Sequence

from feedline.errors import FeedlineError, suggest
from feedline.models.heads import Head, set_head
from feedline.models.yolox.network import YOLOX
from feedline.models.yolox.published import download, load_published

# depth, width, whether 3×3 units are depthwise
VARIANTS = {
    "yolox-nano": (0.33, 0.25, True),
    "yolox-tiny": (0.33, 0.375, False),
    "yolox-s": (0.33, 0.5, False),
    "yolox-m": (0.67, 0.75, False),
    "yolox-l": (1.0, 1.0, False),
    "yolox-x": (1.33, 1.25, False),
}


def build_yolox(
    name: str, num_classes: int, pretrained: bool = False, class_names: Sequence[str] = ()
) -> YOLOX:
    """The model called `name`; with `pretrained`, starting from the published COCO weights."""
    if name not in VARIANTS:
        raise FeedlineError(f'There is no model "{name}"; {suggest(name, VARIANTS, "sizes")}')
    if num_classes < 1:
        raise FeedlineError(f"{name} needs at least one class; check that the data has boxes.")
    model = YOLOX(num_classes, *VARIANTS[name])
    set_head(model, Head([key for key in model.state_dict() if ".classes." in key]))
    if pretrained:
        load_published(model, download(name), class_names)
    return model
