"""Which records of a training source validate instead, by its `holdout` or its folds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError, listing
from feedline.order.folds import folds_of, parts_of_groups
from feedline.order.holdout import held_out
from feedline.plan.source import SourceKeys
from feedline.sources.layouts.tables.records import Assigned
from feedline.sources.subset import SourceSubset
from feedline.system.yamlfile import dump_yaml

_IF_UNUSED = {
    "group": "a group, whose images now fall on both sides of validation and flatter its figures.",
    "split": "each row's split, but the rows of all its splits are now taken together.",
    "fold": "each row's fold, which could replace the plan's `holdout` or `folds`.",
}


def validating(subset: SourceSubset, keys: SourceKeys) -> NDArray[np.bool]:
    """[len(subset)]. Some are true, and some are not."""
    source = subset.source
    if (given := _own(subset, source.folds)) is not None:
        return _given_fold(given, keys)
    groups, classes = _own(subset, source.groups), subset.labels
    if classes is None:
        classes = _own(subset, source.strata())
    if keys.holdout:
        return _holdout(subset, groups, classes, keys.holdout)
    if not keys.folds:
        raise FeedlineError("`columns.fold` applies only to a table; give `folds` instead.")
    if groups is None:
        _need(keys.folds, len(subset), "records")
        return folds_of(subset.source_ids(), classes, keys.folds) == (keys.fold or 0)
    _need(keys.folds, len(np.unique(groups)), "groups")
    return parts_of_groups(groups, classes, [1] * keys.folds) == (keys.fold or 0)


def unused_column_hints(subset: SourceSubset, keys: SourceKeys) -> list[str]:
    """About a table's columns that look as if they were meant to choose what validates."""
    if not isinstance(subset.source, Assigned):
        return []
    is_drawn = (keys.holdout or keys.folds) and subset.source.folds is None
    return [
        f'The column "{name}" of {subset.name} looks like {_IF_UNUSED[role]} If so, add '
        f"`{role}: {dump_yaml([name], one_line=True)[1:-1]}` to the source's `columns`."
        for role, name in subset.source.unused_columns.items()
        if is_drawn or role == "split"
    ]


def _own(subset: SourceSubset, values: NDArray[Any] | None) -> NDArray[Any] | None:
    return values if values is None or subset.kept is None else values[subset.kept]


def _need(folds: int, count: int, what: str) -> None:
    if count < folds:
        raise FeedlineError(f"`folds` is {folds}, but the source has only {count} {what}.")


def _given_fold(given: NDArray[np.int32], keys: SourceKeys) -> NDArray[np.bool]:
    values, column = np.unique(given).tolist(), f'the column "{keys.columns["fold"]}"'
    if len(values) < 2:
        raise FeedlineError(f"{column} puts all rows in one fold, which leaves none to train on.")
    if keys.folds not in (None, len(values)):
        raise FeedlineError(
            f"`folds` is {keys.folds}, but {column} has {len(values)}; leave `folds` out."
        )
    if (keys.fold or 0) not in values:
        raise FeedlineError(f"`fold` must be one of the values of {column}: {listing(values)}.")
    return given == (keys.fold or 0)


def _holdout(
    subset: SourceSubset,
    groups: NDArray[np.uint64] | None,
    classes: NDArray[np.integer] | None,
    holdout: float,
) -> NDArray[np.bool]:
    count = int(holdout) if holdout >= 1 else max(1, round(holdout * len(subset)))
    if count >= len(subset):
        raise FeedlineError(f"a `holdout` of {count} leaves none of its {len(subset)} records.")
    if groups is None:
        return held_out(subset.source_ids(), classes, count)
    if (groups == groups[0]).all():
        raise FeedlineError("all rows are of one group, so a `holdout` would leave none of them.")
    return parts_of_groups(groups, classes, [len(subset) - count, count]) == 1
