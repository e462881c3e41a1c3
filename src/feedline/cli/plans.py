"""A plan as the command line changes it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from feedline.storage.urls import scheme_of
from feedline.system.yamlfile import parse_yaml

if TYPE_CHECKING:
    from feedline.plan.plan import Plan

_PATH_KEY = re.compile(
    r"(train|val)(\.[^.]+(\.(path|images(\.\d+)?|masks|flow))?)?|model\.weights|code"
)


def load_plan(file: Path, overrides: Sequence[str] | None) -> "Plan":
    """A path after `--set` is relative to the working directory, like any other that is typed."""
    from feedline.plan.plan import Plan

    return Plan.load(file, [_from_here(override) for override in overrides or ()])


def _from_here(override: str) -> str:
    key, equals, text = override.partition("=")
    if not equals:
        return override
    value = parse_yaml(text, f"--set {key}")
    placed = _placed(value, ".".join(re.findall(r"[^.\[\]\s]+", key)))
    return override if placed == value else f"{key}={json.dumps(placed, ensure_ascii=False)}"


def _placed(value: Any, key: str) -> Any:
    """`value` with the paths in it made absolute."""
    if isinstance(value, list):
        return [_placed(entry, f"{key}.{number}") for number, entry in enumerate(value)]
    if isinstance(value, dict):
        entry = f"{key}.0" if key in ("train", "val") else key
        return {name: _placed(each, f"{entry}.{name}") for name, each in value.items()}
    if type(value) in (str, int) and _PATH_KEY.fullmatch(key):
        text = str(value)
        return text if text.startswith("~") or scheme_of(text) else str(Path.cwd() / text)
    return value
