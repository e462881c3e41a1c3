"""The tasks by name."""

from pathlib import Path

from feedline.errors import FeedlineError
from feedline.system.usercode import is_reference, resolve
from feedline.tasks.classify.task import Classify
from feedline.tasks.detect.task import Detect
from feedline.tasks.inpaint.task import Inpaint
from feedline.tasks.views.task import Views
from feedline.training.task import Task

TASKS: dict[str, type[Task]] = {
    "classify": Classify,
    "detect": Detect,
    "inpaint": Inpaint,
    "views": Views,
}
# Which of a task's figures a validation gives depends on the data; these are all that it can.
_FIGURES: dict[type[Task], tuple[str, ...]] = {
    Classify: ("accuracy", "top5", "balanced_accuracy", "macro_f1"),
    Detect: ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
    Inpaint: ("psnr", "ssim"),
    Views: ("psnr", "ssim"),
}


def task_class(name: str, folder: Path | None) -> type[Task]:
    found = resolve(name, folder) if is_reference(name) else TASKS[name]
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise FeedlineError(f'"{name}" must be a subclass of feedline.Task.')
    return found


def figures_of(task: Task) -> list[str] | None:
    """What validation measures, besides the loss's terms. None for a task of the user's own."""
    if type(task) not in _FIGURES:
        return None
    by_class = [f"ap/{name}" for name in task.classes] if isinstance(task, Detect) else []
    return ["loss", *_FIGURES[type(task)], "samples", *by_class]
