"""Finding a task from its name. A built-in one is found as the user's own is."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from feedline.errors import FeedlineError, suggest
from feedline.system.usercode import is_reference, resolve

if TYPE_CHECKING:
    from feedline.loader.recipes.recipe import Recipe

#: What the built-in names are short for.
TASKS = {
    "classify": "feedline.tasks.classify:Classify",
    "multilabel": "feedline.tasks.multilabel:Multilabel",
    "regress": "feedline.tasks.regress:Regress",
    "classify_video": "feedline.tasks.classify_video:ClassifyVideo",
    "detect": "feedline.tasks.detect:Detect",
    "instances": "feedline.tasks.instances:Instances",
    "pose": "feedline.tasks.pose:Pose",
    "segment": "feedline.tasks.segment:Segment",
    "inpaint": "feedline.tasks.inpaint:Inpaint",
    "views": "feedline.tasks.views:Views",
    "unlabelled": "feedline.tasks.unlabelled:Unlabelled",
}


def task_class(name: str, folder: Path | None = None) -> Any:
    if not isinstance(name, str) or not (name in TASKS or is_reference(name)):
        raise FeedlineError(f'there is no task "{name}"; {suggest(name, TASKS, "tasks")}')
    found = resolve(TASKS.get(name, name), folder)
    if not hasattr(found, "data"):
        raise FeedlineError(f'"{name}" must be a subclass of feedline.Task.')
    return found


def data_name(task: str, folder: Path | None = None) -> str:
    """The task whose batches `task` trains on: a built-in one, or itself if they are its own."""
    data = task_class(task, folder).data
    if isinstance(data, str) and data in TASKS:
        return data
    if isinstance(data, str):
        raise FeedlineError(f'there is no task "{data}"; {suggest(data, TASKS, "tasks")}')
    if isinstance(data, type) or not hasattr(data, "collate"):
        raise FeedlineError(
            f'The `data` of "{task}" must be the name of a built-in task, or an instance of a '
            "subclass of feedline.ImageRecipe."
        )
    return task if task in TASKS else next((n for n in TASKS if recipe_of(n) is data), task)


def recipe_of(task: str, folder: Path | None = None) -> "Recipe":
    return task_class(data_name(task, folder), folder).data
