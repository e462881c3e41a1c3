"""Changing a plan's keys from the command line."""

import re
from collections.abc import Sequence
from typing import Any

from feedline.errors import FeedlineError, listing
from feedline.storage.path import StoragePath, default_name
from feedline.storage.urls import is_url, url_address
from feedline.system.yamlfile import parse_yaml

_TRANSFORMS = ("transforms", "val_transforms")
_LISTS = ("train", "val", "stages", *_TRANSFORMS)
_SHORT_FOR = {
    "train": "path",
    "val": "path",
    "model": "name",
    "optimizer": "name",
    "schedule": "name",
    "loss": "name",
}


def apply_overrides(keys: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Apply each "key=value". A list's entry goes by number or name: `stages.finish.epochs=3`."""
    for override in overrides:
        key, equals, text = override.partition("=")
        path = re.findall(r"[^.\[\]\s]+", key)
        if not equals or not path:
            raise FeedlineError(
                f'--set {override}: write it as key=value, like "optimizer.lr=1e-4".'
            )
        keys = _with(keys, path, parse_yaml(text, f"--set {key}"), key, "")
    return keys


def _with(within: Any, path: list[str], value: Any, key: str, parent: str) -> Any:
    """Copies on the way down, because YAML aliases make parts of a plan the same object."""
    if not path:
        return value
    step, *rest = path
    if parent in _LISTS and not isinstance(within, list):  # absent, or a lone entry
        within = [] if within is None else [within]
    if not isinstance(within, list):
        within = _spelt_out(within, parent)
        return {**within, step: _with(within.get(step), rest, value, key, step)}
    entries = list(within)
    names = [_name(entry, number, parent) for number, entry in enumerate(entries)]
    if re.fullmatch(r"-?\d{1,9}", step) and -len(entries) <= int(step) < len(entries):
        place = int(step)
    elif step in names:
        place = names.index(step)
    else:
        choices = listing([*range(len(entries)), *filter(None, names)])
        cure = f"its entries are {choices}" if entries else "set the whole list"
        raise FeedlineError(f'--set {key}: {parent} has no entry "{step}"; {cure}.')
    entry = _spelt_out(entries[place], parent) if rest else None
    if rest and parent in _TRANSFORMS and rest[0] != names[place]:
        rest = [str(names[place]), *rest]
    entries[place] = _with(entry, rest, value, key, step)
    return entries


def _spelt_out(value: Any, parent: str) -> dict[str, Any]:
    """The mapping that a value under `parent` is short for."""
    if isinstance(value, dict):
        return value
    if value is not None and parent in _SHORT_FOR:
        return {_SHORT_FOR[parent]: value}
    return {value: None} if isinstance(value, str) and parent in _TRANSFORMS else {}


def _name(entry: Any, number: int, parent: str) -> str | None:
    keys = _spelt_out(entry, parent)
    if parent in _TRANSFORMS:
        return next(iter(keys), None)
    path = str(keys.get("path", ""))
    unnamed = default_name(StoragePath(url_address(path) if is_url(path) else path))
    return str(keys.get("name") or (f"stage{number}" if parent == "stages" else unnamed))
