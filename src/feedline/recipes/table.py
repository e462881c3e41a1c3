"""The recipes by their task's name."""

from pathlib import Path

from feedline.errors import FeedlineError, suggest
from feedline.recipes.classify import ClassifyRecipe
from feedline.recipes.detect import DetectRecipe
from feedline.recipes.inpaint import InpaintRecipe
from feedline.recipes.recipe import Recipe
from feedline.recipes.views import ViewsRecipe
from feedline.system.usercode import is_reference, resolve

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
