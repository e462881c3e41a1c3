"""What a stage's `crops` may hold."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from feedline.errors import FeedlineError, listing
from feedline.geometry.view import Transform
from feedline.plan.messages import refuse
from feedline.plan.stage import StageKeys
from feedline.plan.transform_list import build_transforms, name_and_settings

if TYPE_CHECKING:
    from feedline.loader.recipes.recipe import Recipe


def require_crops(recipe: "Recipe") -> None:
    if not recipe.takes_crops():
        raise FeedlineError(
            "several crops need single pictures whose labels stay the same in each crop, as in "
            "classify, multilabel, regress and unlabelled. This task's do not; use `transforms`."
        )


def build_crop_transforms(
    entries: Sequence[Any], recipe: "Recipe", folder: Path, key: str
) -> tuple[Transform, ...]:
    built = build_transforms(entries, recipe, folder, key)
    refuse(
        f'{key}: "{name_and_settings(entry)[0]}" cannot be used with `crops`, which all show one '
        "record and share its labels."
        for entry, transform in zip(entries, built, strict=True)
        if getattr(transform, "partners", 0)
    )
    return built


def unused_keys(given: Sequence[StageKeys], filled: Sequence[StageKeys]) -> Iterator[str]:
    """A stage's `size` and `transforms` only serve those of its groups that lack their own."""
    for number, (stage, done) in enumerate(zip(given, filled, strict=True)):
        for key in ("size", "transforms"):
            value, groups = getattr(stage, key), done.crops or {}
            if groups and value not in (None, *(getattr(each, key) for each in groups.values())):
                yield (
                    f"stages[{number}].{key} would not be used, since each group of `crops` "
                    f"({listing(groups)}) has its own. Change it there, or end the crops with "
                    "`crops: {}`."
                )
