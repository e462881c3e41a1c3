"""What a run was trained with, so that a finished one is never passed off as another."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from feedline.errors import FeedlineError
from feedline.plan.plan import Plan, resolved_yaml
from feedline.plan.training import TrainingKeys
from feedline.system.yamlfile import parse_yaml

Settings = dict[str, Any]  #: by dotted key, as after `--set`

# Where things lie is left out: digests of the data tell whether it is the same.
_PLACES = ("path", "masks", "flow", "images")
_WITHOUT_EFFECT = ("code", "version", "checkpoint_every")


def settings_of(plan: Plan | None, keys: TrainingKeys | None = None) -> Settings:
    """The plan's keys, and under `Trainer` those that the trainer's arguments make of them."""
    given = parse_yaml(resolved_yaml(plan), "the plan") if plan else {}
    for source in (*given.get("train", ()), *given.get("val", ())):
        for key in _PLACES:
            source.pop(key, None)
    for source in given.get("train", ()):
        source.pop("args", None)  # the loader's state checks these, and lets paths move
    if keys:
        given["Trainer"] = keys.model_dump(mode="json", exclude_defaults=True, fallback=repr)
    return {
        name: value
        for name, value in _flattened(given, "")
        if name.removeprefix("Trainer.") not in _WITHOUT_EFFECT
    }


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
        if old != new and not (name == "model.weights" and _has_moved(before, now, name)):
            key = name.removeprefix("Trainer.")
            found.setdefault(key, f"{key} was {old} and is now {new}".replace('"', ""))
    return found


def _has_moved(before: Settings, now: Settings, name: str) -> bool:
    if name not in before or name not in now:
        return False
    old, new = Path(before[name]), Path(now[name])
    return old.name == new.name and not old.exists()


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if name in ("train", "val", "stages"):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        yield name, value
        return
    for key, each in value.items():
        yield from _flattened(each, f"{name}.{key}" if name else str(key))
