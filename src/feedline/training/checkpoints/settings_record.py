"""What a run was trained with, so that a finished one is never passed off as another."""

import filecmp
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from feedline.errors import FeedlineError
from feedline.loader.file_sizes import SAMPLED, sizes_of
from feedline.order.hashing import key_of
from feedline.plan.plan import Plan, resolved_yaml
from feedline.plan.training import TrainingKeys
from feedline.sources.subset import SourceSubset
from feedline.storage.path import StoragePath
from feedline.system.usercode import is_reference
from feedline.system.yamlfile import parse_yaml

Settings = dict[str, Any]  #: by dotted key, as after `--set`

_WITHOUT_EFFECT = ("version", "checkpoint_every")
_VAL_SIZES = "val.sizes"


def settings_of(plan: Plan | None, keys: TrainingKeys | None = None) -> Settings:
    """The plan's keys, and under `Trainer` those that the trainer's arguments make of them."""
    given = parse_yaml(resolved_yaml(plan), "the plan") if plan else {}
    for source in given.get("train", ()):
        source.pop("args", None)  # the loader's state checks these, and lets paths move
    for source in (*given.get("train", ()), *given.get("val", ())):
        source.pop("local_copy", None)
    if keys:
        given["Trainer"] = keys.model_dump(mode="json", exclude_defaults=True, fallback=repr)
    return {
        name: value
        for name, value in _flattened(given, "")
        if name.removeprefix("Trainer.") not in _WITHOUT_EFFECT
    }


def validation_sizes(subsets: Sequence[SourceSubset]) -> Settings:
    """The sizes of some of its files, which tell validation data from other data of those names."""
    files = [s.file(n) for s in subsets for n in range(0, len(s), len(s) // SAMPLED + 1)]
    return {_VAL_SIZES: f"{key_of(*sorted(size or 0 for size in sizes_of(files))):016x}"}


def spares_weights(key: str) -> bool:
    """Whether a run whose steps are all trained may still change this, to be validated and ended.

    A run that was stopped may be cut down to the steps that it has.
    """
    return key.startswith(("val", "monitor", "early_stop", "micro_batch")) or key.endswith(
        (".epochs", ".steps")
    )


def settings_in(file: Path) -> Settings | None:
    """Those of a run's plan file, for a checkpoint that holds none."""
    try:
        return settings_of(Plan.load(file))
    except FeedlineError:  # there is none, or its code has moved
        return None


def changes(before: Settings, now: Settings) -> dict[str, str]:
    """A sentence for each key that differs."""
    if not any(name.startswith("Trainer.") for name in before):
        now = {name: value for name, value in now.items() if not name.startswith("Trainer.")}
    found: dict[str, str] = {}
    for name in {**before, **now}:
        old, new = (json.dumps(each[name]) if name in each else "unset" for each in (before, now))
        if old == new or _is_same_elsewhere(before, now, name):
            continue
        key = name.removeprefix("Trainer.")
        if name != _VAL_SIZES:
            found.setdefault(key, f"{key} was {old} and is now {new}".replace('"', ""))
        elif name in before and name in now:
            found[key] = "the validation files have changed"
    return found


def _is_same_elsewhere(before: Settings, now: Settings, name: str) -> bool:
    """Whether `name` is a place, and what lies there has only been moved or copied."""
    source, _, key = name.rpartition(".")
    is_source = source.partition(".")[0] in ("train", "val") and source.count(".") == 1
    if is_source and key in ("path", "images"):
        return True  # digests of the data tell whether it is the same
    is_beside_data = is_source and key in ("masks", "flow")
    if not (is_beside_data or name in ("code", "model.weights")):
        return False
    if not (isinstance(before.get(name), str) and isinstance(now.get(name), str)):
        return False
    old, new = StoragePath(before[name]), StoragePath(now[name])
    if name == "code":
        pairs = [(old / file, new / file) for file in _modules(now)]
        return all(
            filecmp.cmp(*pair, shallow=False) for pair in pairs if all(map(Path.exists, pair))
        )
    if is_beside_data:
        relative = {os.path.relpath(s[name], s.get(f"{source}.path")) for s in (before, now)}
        if len(relative) == 1:
            return True
    return old.name == new.name and not old.exists()


def _modules(settings: Settings) -> Iterator[str]:
    """The files of the user's that a task, a model or a dataset is named from."""
    for value in settings.values():
        if isinstance(value, str) and is_reference(value):
            yield value.partition(":")[0].replace(".", "/") + ".py"


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if name in ("train", "val", "stages"):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        yield name, value
        return
    for key, each in value.items():
        yield from _flattened(each, f"{name}.{key}" if name else str(key))
