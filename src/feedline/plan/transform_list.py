"""From a plan's list of transforms to the objects that do the work."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from feedline.errors import FeedlineError, suggest
from feedline.plan.messages import at
from feedline.recipes.recipe import Recipe
from feedline.recipes.table import RECIPES
from feedline.system.usercode import is_reference, resolve
from feedline.transforms.custom import Custom
from feedline.transforms.view import Transform


def build_transforms(
    entries: Sequence[Any], recipe: Recipe, folder: Path, key: str
) -> tuple[Transform, ...]:
    """`key` says where the list stands in the plan."""
    built = []
    for number, entry in enumerate(entries):
        with at(f"{key}[{number}]"):
            name, settings = name_and_settings(entry)
            if is_reference(name):
                built.append(_custom(name, settings, folder))
            else:
                built.append(_built_in(name, settings, recipe))
    return tuple(built)


def name_and_settings(entry: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(entry, str):
        return entry, {}
    if isinstance(entry, Mapping) and len(entry) == 1:
        ((name, settings),) = entry.items()
        if isinstance(settings or {}, Mapping) and settings != 0:
            return str(name), dict(settings or {})
    raise FeedlineError(
        f"a transform is a name, or a name with settings as in {{flip: {{p: 0.5}}}}; not {entry!r}."
    )


def _built_in(name: str, settings: dict[str, Any], recipe: Recipe) -> Transform:
    if name not in recipe.transforms:
        elsewhere = any(name in other.transforms for other in RECIPES.values())
        problem = "cannot be used for this task" if elsewhere else "is not a transform"
        choices = suggest("" if elsewhere else name, recipe.transforms, "task's transforms")
        raise FeedlineError(f'"{name}" {problem}; {choices}')
    kind = recipe.transforms[name]
    known = [field.name for field in dataclasses.fields(kind)]
    for key in settings.keys() - set(known):
        raise FeedlineError(f'{name} has no setting "{key}"; {suggest(key, known, "settings")}')
    with at(name):
        return _adapter(kind).validate_python(settings)


def _custom(reference: str, args: dict[str, Any], folder: Path) -> Transform:
    function = resolve(reference, folder)
    try:
        inspect.signature(function).bind(None, None, **args)
    except TypeError as error:
        raise FeedlineError(
            f'"{reference}" cannot be called as f(record, rng, **settings): {error}.'
        ) from None
    return Custom(reference, folder, args)


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
