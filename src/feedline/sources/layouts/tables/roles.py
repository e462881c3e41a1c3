"""Telling what a table's columns are for, from their names and some of their cells."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from feedline.errors import FeedlineError, listing
from feedline.sources.files.listing import SPLITS, split_name, words
from feedline.sources.layouts.tables.cells import (
    OTHER_SEPARATORS,
    flag_in,
    is_list,
    names_in,
    number_in,
)
from feedline.sources.layouts.tables.keys import Columns
from feedline.sources.source import Kind

Samples = Sequence[Sequence[str]]  #: some cells of each column

FILE_WORDS = {"id", "file", "filename", "filepath", "path", "image", "img"}
LABEL_WORDS = {"label", "labels", "class", "classname", "category", "target"}
_GROUP = re.compile(
    r"(patient|subject|person|participant|user|individual|animal|video|clip|scene|sequence|seq"
    r"|study|series|exam|lesion|case|slide|specimen|session|camera|location|group)"
    r"(instance)?(?P<id>u?id|number|num|no)?"
)
_FOLD = re.compile(r"(k|cv)?fold(id)?")
_SPLIT_WORDS = {"split", "set", "subset", "partition", "usage", "phase"}
_LOCATING = re.compile(
    r"b(ounding)?box(es)?|boxes|[xy]cent(er|re)|cent(er|re)[xy]|c[xy]|encodedpixels|rle|polygons?"
)
_FEW_LEVELS = 10  # so many different numbers, or fewer, may well be grades


class DoubtError(FeedlineError):
    """Several columns could be meant, or none."""


def is_label_name(name: str) -> bool:
    return not LABEL_WORDS.isdisjoint(words(name))


def one_of(columns: list[int], telling: set[str], names: Sequence[str], what: str) -> int:
    """The only one of `columns`, or else the only one with a `telling` word in its name."""
    likely = [column for column in columns if telling.intersection(words(names[column]))]
    plain = [column for column in likely if names[column].lower() in telling - {"id"}]
    for choices in (columns, likely, plain):
        if len(choices) == 1:
            return choices[0]
    doubt = listing(names[column] for column in likely or columns or range(len(names)))
    raise DoubtError(
        f"{what} could be in any of the columns {doubt}; name them with "
        "`columns: {file: NAME, label: NAME}`."
    )


def label_columns(
    kind: Kind, names: Sequence[str], samples: Samples, others: list[int], table: object
) -> list[int]:
    """Which of the `others` hold the labels, where the plan does not say."""
    what = f"{table}: the {'numbers' if kind == 'values' else 'classes'}"
    if kind == "values":
        others = [c for c in others if any(number_in(x) is not None for x in samples[c])] or others
    free = [c for c in others if not (is_group_id(names[c]) or names[c].startswith("Unnamed: "))]
    if (
        kind in ("labels", "multilabel")
        and len(free) > 1
        and not any(names[c].lower() in LABEL_WORDS for c in free)
        and all({0, 1} >= {flag_in(cell) for cell in samples[c] if cell} for c in free)
        and any(map(any, (samples[c] for c in free)))
    ):
        is_one_hot = set(ones_in_rows([samples[c] for c in free])) == {1}
        if is_one_hot or kind == "multilabel" or sum(is_label_name(names[c]) for c in free) != 1:
            return free
    telling = LABEL_WORDS | {"tags"} if kind == "multilabel" else LABEL_WORDS
    is_told = any(telling.intersection(words(names[c])) for c in others)
    return [one_of(others if is_told else free or others, telling, names, what)]


def ones_in_rows(columns: Samples) -> list[int]:
    return [sum(flag_in(cell) == 1 for cell in row) for row in zip(*columns, strict=False)]


def fitting_kind(cells: Iterable[str]) -> tuple[Kind, str | None]:
    """What these cells of a label column, or these classes, look like; and their separator."""
    distinct = set(cells) - {""}
    numbers = [number_in(cell.replace(",", ".")) for cell in distinct]
    known = [number for number in numbers if number is not None]
    if len(known) > max(_FEW_LEVELS, 0.8 * len(distinct)) and any(n % 1 for n in known):
        return "values", None
    if distinct and all(map(is_list, distinct)):
        return "multilabel", None
    for separator in f"{OTHER_SEPARATORS} ":
        if _are_combinations([names_in(cell, separator) for cell in distinct]):
            return "multilabel", None if separator == " " else separator
    return "labels", None


def _are_combinations(cells: list[list[str]]) -> bool:
    """Of a few names, as against class names of several words: "ace of spades", "red car"."""
    several = [cell for cell in cells if len(cell) > 1]
    together = Counter(name for cell in several for name in set(cell))
    alone = {cell[0] for cell in cells if len(cell) == 1}
    if not several or len(cells) <= len(alone | together.keys()):
        return False
    if alone and together.keys() <= alone:
        return True
    varies = len(set(map(len, cells))) > 2 or len(alone & together.keys()) > 1
    return varies and max(together.values()) < 0.95 * len(several)


def unused_roles(names: Sequence[str], samples: Samples, columns: Columns) -> dict[str, str]:
    """For a `split`, `fold` or `group` that is not named, a column that looks like one."""
    found: dict[str, str] = {}
    for name, cells in zip(names, samples, strict=True):
        if not (values := set(filled := list(filter(None, cells)))):
            continue
        if _holds_splits(name, values):
            found.setdefault("split", name)
        elif _FOLD.fullmatch("".join(words(name))) and None not in map(number_in, values):
            found.setdefault("fold", name)
        elif _GROUP.fullmatch("".join(words(name))) and 1 < len(values) < len(filled):
            found.setdefault("group", name)
    return {role: name for role, name in found.items() if getattr(columns, role) is None}


def _holds_splits(name: str, values: set[str]) -> bool:
    if flagged_split(name):
        return {0, 1} >= set(map(flag_in, values))
    splits = set(map(split_name, values))
    is_told = not _SPLIT_WORDS.isdisjoint(words(name))
    if len(splits & SPLITS.keys()) > (not is_told):
        return len(splits) <= _FEW_LEVELS
    return "train" in splits and splits <= {*SPLITS, "dev"}


def flagged_split(name: str) -> str | None:
    """The split that a column such as `is_valid` or `is_training_image` marks."""
    first, second, *_ = *words(name), "", ""
    return split if first == "is" and (split := split_name(second)) in SPLITS else None


def locating_columns(names: Sequence[str]) -> list[str]:
    """Those that say where in the image something is."""
    return [name for name in names if _LOCATING.fullmatch("".join(words(name)))]


def is_group_id(name: str) -> bool:
    """A `scene` may be a group or a class, but a `scene_id` is no class."""
    found = _GROUP.fullmatch("".join(words(name)))
    return bool(found and (found["id"] or found[1] == "patient"))
