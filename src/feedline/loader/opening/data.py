"""Opening a plan's sources: their splits, classes and validation data."""

import contextlib
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from feedline.errors import FeedlineError, listing, suggest
from feedline.loader.opening.leaks import leaked_files
from feedline.loader.opening.partition import unused_column_hints, validating
from feedline.plan.messages import at, noting, refuse
from feedline.plan.plan import Plan, Resolved, resolved
from feedline.plan.source import SourceKeys
from feedline.sources.files.memory import remembering
from feedline.sources.layouts.shards.layout import ShardLayout
from feedline.sources.recognition import find_layout, open_split, splits_of
from feedline.sources.source import STILL_KINDS, Layout, Note, Source
from feedline.sources.subset import SourceSubset
from feedline.sources.user_dataset import UserDataset
from feedline.storage.path import enter
from feedline.storage.state import Storage, current
from feedline.storage.urls import is_url
from feedline.system.seeding import own_generators, seed_globals
from feedline.system.usercode import require_callable, resolve

log = logging.getLogger("feedline")


@dataclass
class Data:
    """A plan's sources, opened. `train` is in the plan's order."""

    classes: list[str] = field(default_factory=list)
    train: list[SourceSubset] = field(default_factory=list)
    val: list[SourceSubset] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)  #: spent opening, by source name
    #: Advice on splits and columns that could serve for validation but were not asked for.
    hints: list[str] = field(default_factory=list)
    storage: Storage = field(default_factory=current)

    def notes(self) -> Iterator[tuple[str, Note]]:
        """Everything that was left out or mended, with the source's name."""
        sources = {id(subset.source): subset for subset in (*self.train, *self.val)}
        yield from (
            (subset.name, note) for subset in sources.values() for note in subset.source.notes
        )

    def lookalike_classes(self) -> list[str]:
        """A message for each pair of classes that differ only in case or spacing."""
        first: dict[str, str] = {}
        return [
            f'The classes "{other}" and "{name}" are probably one; if so, give the source '
            f"`rename: {{{name}: {other}}}`."
            for name in self.classes
            if (other := first.setdefault(" ".join(name.casefold().split()), name)) != name
        ]

    @cached_property
    def leaked_files(self) -> list[str]:
        """The validation files that are training files too, or links to them, or copies."""
        with self.storage.in_use():
            return leaked_files(self.val, self.train)


def open_data(plan: Plan) -> Data:
    with remembering():
        return _open_data(plan)


def _open_data(plan: Plan) -> Data:
    data, done = Data(), resolved(plan)
    _check_paths(plan, done)
    for number, keys in enumerate(plan.train):
        started = time.perf_counter()
        with at(f"{done.origin}: train[{number}]"):
            source = _open(keys, "train", done)
            _check_rename(keys, source.classes)
            joined = dict.fromkeys([*data.classes, *_renamed(source, keys)])
            data.classes = [name for name in joined if name is not None]
            subset = _subset(keys.title, source, keys, data.classes)
            if keys.balance and subset.labels is None:
                raise FeedlineError("`balance` needs a source with one class per record.")
            data.hints += unused_column_hints(subset, keys)
            if keys.holdout or keys.has_folds:
                held = validating(subset, keys)
                data.val.append(subset.only(held))
                subset = subset.only(~held)
            data.train.append(subset)
        data.seconds[keys.title] = time.perf_counter() - started
    names: list[str] = []
    for place, keys in _validation_keys(plan, data):
        started = time.perf_counter()
        name = keys.title if keys.title not in names else f"{keys.title}-{len(names) + 1}"
        names.append(name)
        with at(f"{done.origin}: {place}"):
            source = _open(keys, "val", done)
            # A training source's `rename` may be repeated here, where a class can be absent.
            trained = (each for subset in data.train for each in subset.source.classes)
            _check_rename(keys, [*source.classes, *trained])
            data.val.append(_subset(name, source, keys, data.classes))
        data.seconds[name] = data.seconds.get(name, 0) + time.perf_counter() - started
    return data


def open_for_validation(plan: Plan, keys: SourceKeys, classes: list[str]) -> Data:
    """One other source, under a trained model's `classes`. The plan's own data is not needed."""
    renames = {old: new for source in plan.train for old, new in source.rename.items()}
    done, sources = resolved(plan), [*(plan.val or []), *plan.train]
    same = [source for source in sources if source.path == keys.path][:1]
    own, ranges = same[0].options if same else {}, {source.range for source in same or sources}
    inherited = {"rename": renames, "range": ranges.pop() if len(ranges) == 1 else None}
    sigmas = next((each.sigmas for each in (keys, *same, *sources) if each.sigmas), None)
    if sigmas and not (keys.sigmas or same):
        log.info("The keypoints of %s get the plan's `sigmas`, in their order there.", keys.path)
    keys = keys.model_copy(update=inherited | own | keys.options | {"sigmas": sigmas})

    def opened(keys: SourceKeys) -> Data:
        return Data(classes, val=[_subset(keys.title, _open(keys, "val", done), keys, classes)])

    with remembering(), at(str(keys.path)):
        if not (own or keys.columns) and (columns := _label_columns(sources)):
            with contextlib.suppress(FeedlineError):  # it is no table, or has other columns
                return opened(keys.model_copy(update={"columns": columns}))
        try:
            return opened(keys)
        except FeedlineError:  # masks that do not name their classes need the plan's mapping
            mapping = next((source.classes for source in sources if source.classes), None)
            if (
                own
                or not (keys.path and mapping)
                or "classes" not in _layout(keys.path, keys, done).options
            ):
                raise
        log.info("The masks of %s are read with the plan's `classes`.", keys.path)
        return opened(keys.model_copy(update={"classes": mapping}))


def _label_columns(sources: Sequence[SourceKeys]) -> dict[str, Any]:
    """Those by which the plan reads a table's labels, which another table may have too."""
    given = next((each.columns for each in sources if isinstance(each.columns, Mapping)), {})
    return {role: given[role] for role in ("file", "label", "separator") if role in given}


def _check_paths(plan: Plan, done: Resolved) -> None:
    """Tell of all absent data at once, before any time goes into scanning the rest."""
    mistakes: list[str] = []
    for group, sources in (("train", plan.train), ("val", plan.val or [])):
        for number, keys in enumerate(sources):
            if keys.path and not (is_url(str(keys.path)) or keys.path.exists()):
                with noting(mistakes), at(f"{done.origin}: {group}[{number}]"):
                    _layout(keys.path, keys, done)
    refuse(mistakes)


def _validation_keys(plan: Plan, data: Data) -> Iterator[tuple[str, SourceKeys]]:
    if plan.val is not None:
        yield from ((f"val[{number}]", keys) for number, keys in enumerate(plan.val))
        return
    seen = set()
    for number, keys in enumerate(plan.train):
        if keys.path and (rows := (keys.path, repr(keys.where))) not in seen:
            seen.add(rows)
            layout = _layout(keys.path, keys, resolved(plan))
            splits = splits_of(layout, keys.path, keys.options)
            if "val" in splits:
                yield f"train[{number}]", keys.model_copy(update={"split": "val"})
            elif "test" in splits and not (keys.holdout or keys.has_folds):
                data.hints.append(
                    f"{keys.title} has a test split but none for validation. To validate, name it "
                    "under `val:` with `split: test`, or give it a `holdout`."
                )


def _layout(path: Path, keys: SourceKeys, done: Resolved) -> type[Layout[Any]]:
    if done.recipe.kind is None:
        raise FeedlineError(
            f'"{done.data}" has labels of its own, which no layout holds. In place of `path`, give '
            '`dataset: "module:callable"`, whose items may name their image files.'
        )
    return find_layout(enter(path, keys.local_copy), keys.format, done.recipe.kind, keys.options)


def _open(keys: SourceKeys, split: str, done: Resolved) -> Source[Any]:
    if keys.sigmas and done.recipe.kind != "keypoints":
        raise FeedlineError(f'`sigmas` applies to keypoints, which "{done.data}" does not read.')
    if keys.path:
        layout = _layout(keys.path, keys, done)
        source = open_split(layout, keys.path, keys.split, split, keys.options)
        if isinstance(source, ShardLayout) and not source.is_labelled:
            raise FeedlineError(source.no_labels)
        if keys.range and source.kind not in STILL_KINDS:
            raise FeedlineError("`range` applies to single pictures, not to videos or scenes.")
        return source
    assert keys.dataset is not None
    with own_generators():
        seed_globals(0)  # a dataset that splits or generates itself must do so alike on every rank
        build = resolve(keys.dataset, done.folder)
        require_callable(build, keys.dataset, "with these `args`", **keys.args)
        return done.recipe.dataset(build(**keys.args), keys.dataset, done.recipe.targets)


def _check_rename(keys: SourceKeys, classes: Sequence[str]) -> None:
    for old in sorted(keys.rename.keys() - set(classes)):
        choices = suggest(old, dict.fromkeys(classes), "classes")
        raise FeedlineError(f'rename names "{old}", which is not a class; {choices}')


def _renamed(source: Source[Any], keys: SourceKeys) -> list[str | None]:
    return [keys.rename.get(name, name) for name in source.classes]


def _subset(
    name: str, source: Source[Any], keys: SourceKeys, classes: Sequence[str]
) -> SourceSubset:
    numbers = {None: -1} | {each: number for number, each in enumerate(classes)}
    renamed = _renamed(source, keys)
    present = [renamed[label] for label in source.labels_in_use()]
    if unknown := [f'"{each}"' for each in present if each not in numbers]:
        raise FeedlineError(
            f"the class {listing(unknown)} is in validation but in no training source. Add it to "
            "training, or drop or rename it with `rename`."
        )
    order = np.array([numbers.get(each, -1) for each in renamed], np.int64)
    subset = SourceSubset(name, source, order, range=keys.range, sigmas=keys.sigmas)
    if None in renamed:
        if (labels := subset.labels) is not None:
            subset = subset.only(labels >= 0)
        elif isinstance(source, UserDataset) and source[0].label is not None:
            raise FeedlineError("dropping a class needs the dataset's labels, as `targets`.")
    if not len(subset):
        raise FeedlineError("the source has no records.")
    return subset
