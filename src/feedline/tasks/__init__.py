"""The built-in tasks, one folder each. Subclass one to change its loss or add a metric."""

from typing import TYPE_CHECKING, Any

from feedline.plan.tasks import TASKS, task_class

if TYPE_CHECKING:
    from feedline.tasks.classify import Classify
    from feedline.tasks.classify_video import ClassifyVideo
    from feedline.tasks.detect import Detect
    from feedline.tasks.inpaint import Inpaint
    from feedline.tasks.instances import Instances
    from feedline.tasks.multilabel import Multilabel
    from feedline.tasks.pose import Pose
    from feedline.tasks.regress import Regress
    from feedline.tasks.segment import Segment
    from feedline.tasks.unlabelled import Unlabelled
    from feedline.tasks.views import Views

__all__ = [
    "Classify",
    "ClassifyVideo",
    "Detect",
    "Inpaint",
    "Instances",
    "Multilabel",
    "Pose",
    "Regress",
    "Segment",
    "Unlabelled",
    "Views",
]


def __getattr__(name: str) -> Any:
    for reference in TASKS.values():
        if reference.endswith(f":{name}"):
            return task_class(reference)
    raise AttributeError(f"module 'feedline.tasks' has no attribute '{name}'")
