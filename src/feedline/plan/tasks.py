"""The recipes by their task's name."""

from pathlib import Path

from feedline.errors import FeedlineError, suggest
from feedline.loader.recipes.recipe import Recipe
from feedline.system.usercode import is_reference, resolve
from feedline.tasks.classify.data import ClassifyRecipe
from feedline.tasks.detect.data import DetectRecipe
from feedline.tasks.inpaint.data import InpaintRecipe
from feedline.tasks.views.data import ViewsRecipe

RECIPES: dict[str, Recipe] = {
    "classify": ClassifyRecipe(),
    "detect": DetectRecipe(),
    "inpaint": InpaintRecipe(),
    "views": ViewsRecipe(),
}


def recipe_name(task: str, folder: Path | None) -> str:
    """The built-in task whose data `task` trains on. The user's own says so in its `data`."""
    name = getattr(resolve(task, folder), "data", None) if is_reference(task) else task
    if name is None:
        raise FeedlineError(f'"{task}" must be a subclass of feedline.Task.')
    if name not in RECIPES:
        raise FeedlineError(f'there is no task "{name}"; {suggest(name, RECIPES, "tasks")}')
    return name
