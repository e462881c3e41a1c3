"""The tasks by name."""

from pathlib import Path

from feedline.errors import FeedlineError
from feedline.system.usercode import is_reference, resolve
from feedline.tasks.classify import Classify
from feedline.tasks.detect import Detect
from feedline.tasks.inpaint import Inpaint
from feedline.tasks.task import Task
from feedline.tasks.views import ViewSynthesis

TASKS: dict[str, type[Task]] = {
    "classify": Classify,
    "detect": Detect,
    "inpaint": Inpaint,
    "views": ViewSynthesis,
}


def task_class(name: str, folder: Path | None) -> type[Task]:
    found = resolve(name, folder) if is_reference(name) else TASKS[name]
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise FeedlineError(f'"{name}" must be a subclass of feedline.Task.')
    return found
