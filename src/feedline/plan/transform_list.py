"""From a plan's list of transforms to the objects that do the work."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from feedline.errors import FeedlineError, suggest
from feedline.geometry.view import Transform
from feedline.plan.messages import at, noting, refuse, shown
from feedline.plan.tasks import TASKS, recipe_of
from feedline.plan.values import numbers_in, yes_or_no
from feedline.system.usercode import is_reference, require_callable, resolve
from feedline.transforms.custom import Custom

if TYPE_CHECKING:
    from feedline.loader.recipes.recipe import Recipe

# Beyond these, a built-in transform's geometry overflows, or its sample cannot be held in memory.
SMALLEST, LARGEST, LARGEST_COUNT = 1e-9, 1e9, 100_000


def build_transforms(
    entries: Sequence[Any], recipe: "Recipe", folder: Path, key: str
) -> tuple[Transform, ...]:
    """`key` says where the list stands in the plan."""
    built, mistakes = [], list[str]()
    for number, entry in enumerate(entries):
        with noting(mistakes), at(f"{key}[{number}]"):
            name, settings = name_and_settings(entry)
            if is_reference(name):
                built.append(_custom(name, settings, folder))
            else:
                built.append(_built_in(name, settings, recipe))
    refuse(mistakes)
    if recipe.chooser is None:
        return tuple(built)
    kind = recipe.transforms[recipe.chooser]
    first, *more = [each for each in built if isinstance(each, kind)] or [kind()]
    if more:
        raise FeedlineError(f"{key}: the list may have `{recipe.chooser}` only once.")
    return (first, *(each for each in built if each is not first))


def with_chooser(entries: Sequence[Any], trained: Sequence[Any], recipe: "Recipe") -> list[Any]:
    """Validation's list, which chooses frames as the last stage did unless it says how itself."""

    def choosers(among: Sequence[Any]) -> list[Any]:
        return [entry for entry in among if name_and_settings(entry)[0] == recipe.chooser]

    return [*([] if choosers(entries) else choosers(trained)), *entries]


def name_and_settings(entry: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(entry, str):
        return entry, {}
    if isinstance(entry, Mapping) and len(entry) == 1:
        ((name, settings),) = entry.items()
        if settings is None or isinstance(settings, Mapping):
            return str(name), {str(key): value for key, value in (settings or {}).items()}
    if isinstance(entry, Mapping) and len(entry) > 1:
        cure = "Give each transform its own entry, and indent its settings further than its name."
    else:
        cure = "Write a name, or a name with settings as in {flip: {p: 0.5}}."
    raise FeedlineError(f"{shown(entry)} is not a transform. {cure}")


def _built_in(name: str, settings: dict[str, Any], recipe: "Recipe") -> Transform:
    if name.lower().replace("_", "") in ("normalize", "normalise", "totensor"):
        raise FeedlineError(
            f'leave "{name}" out; pixels are normalised on their way into the model.'
        )
    if name in recipe.refusals:
        raise FeedlineError(f'"{name}" cannot be used for this task: {recipe.refusals[name]}.')
    if name not in recipe.transforms:
        elsewhere = any(name in recipe_of(task).transforms for task in TASKS)
        problem = "cannot be used for this task" if elsewhere else "is not a transform"
        choices = suggest("" if elsewhere else name, recipe.transforms, "task's transforms")
        raise FeedlineError(f'"{name}" {problem}; {choices}')
    kind = recipe.transforms[name]
    known = [field.name for field in dataclasses.fields(kind)]
    mistakes = []
    for key in sorted(settings.keys() - set(known)):
        cure = "give the stage a `size`." if key == "size" else suggest(key, known, "settings")
        mistakes.append(f'{name} has no setting "{key}"; {cure}')
    with noting(mistakes), at(name):
        built = _adapter(kind).validate_python({k: v for k, v in settings.items() if k in known})
        refuse(_out_of_range(built))
    refuse(mistakes)
    return built


def _out_of_range(transform: Any) -> Iterator[str]:
    for field in dataclasses.fields(transform):
        value = getattr(transform, field.name)
        floats = (abs(n) for n in numbers_in(value) if n and isinstance(n, float))
        if isinstance(value, int) and value > LARGEST_COUNT:
            yield f"{field.name} is {shown(value)}, but it must be at most {LARGEST_COUNT:,}."
        elif not all(SMALLEST <= number <= LARGEST for number in floats):
            yield (
                f"{field.name} is {shown(value)}, but a number other than 0 must lie between "
                f"{SMALLEST:g} and {LARGEST:g} in size."
            )


def _custom(reference: str, args: dict[str, Any], folder: Path) -> Transform:
    function = resolve(reference, folder)
    require_callable(function, reference, "as f(record, rng, **settings)", None, None, **args)
    return Custom(reference, folder, {key: yes_or_no(value) for key, value in args.items()})


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
