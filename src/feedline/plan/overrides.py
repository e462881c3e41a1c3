"""Changing a plan's keys from the command line."""

import copy
import re
from collections.abc import Sequence
from typing import Any

from feedline.errors import FeedlineError, listing
from feedline.system.yamlfile import parse_yaml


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
    if isinstance(within, list):
        names = [entry.get("name") if isinstance(entry, dict) else None for entry in within]
        if re.fullmatch(r"-?\d+", step) and -len(within) <= int(step) < len(within):
            place = int(step)
        elif step in names:
            place = names.index(step)
        else:
            choices = listing([*range(len(within)), *filter(None, names)])
            raise FeedlineError(f'--set {key}: {parent} has no entry "{step}", only {choices}.')
        within = copy.copy(within)
        within[place] = _with(within[place], rest, value, key, parent)
        return within
    if not isinstance(within, dict):  # absent, or short for a mapping
        within = (
            {} if within is None else {"path" if parent in ("train", "val") else "name": within}
        )
    return {**within, step: _with(within.get(step), rest, value, key, step)}
