"""Writing a plan out with its comments. Every value goes through the YAML writer."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from feedline.errors import listing
from feedline.storage.path import absolute, default_name
from feedline.storage.urls import secret_of
from feedline.system.yamlfile import dump_yaml
from feedline.tools.init.choices import Choice, Commented, Setting
from feedline.tools.init.survey import Entry, Survey

WIDTH = 100  # a comment that would pass this column goes above its key


def plan_text(data: Survey, choice: Choice, setting: Setting, folder: Path) -> str:
    """The text of a plan that will lie in `folder`."""
    machine = "a GPU" if setting.gpu else "a CPU"
    lines = [_comment(f"Sized for this data and {machine}. Paths are relative to this file.")]
    if data.classes:
        noun = "Columns" if data.entries[0].source.kind == "values" else "Classes"
        lines.append(_comment(f"{noun}: {listing(data.classes, 12)}"))
    lines += _keys({"task": (data.task, ""), "batch_size": (choice.batch_size, "")})
    lines += _entries("train", [_source(entry, folder, choice.repeat) for entry in data.entries])
    if any("val" in entry.dataset.splits and not entry.has_val for entry in data.entries):
        val = [
            {"path": _relative(e.dataset.path, folder), "name": e.name}
            for e in data.entries
            if e.has_val
        ]
        lines += _keys({"val": (val, "so that no split that is trained on validates too")})
    lines += _entries("stages", choice.stages)
    return "\n".join([*lines, *_keys(choice.training), ""])


def _source(entry: Entry, folder: Path, repeat: int) -> Commented:
    is_signed = secret_of(str(entry.dataset.path)) is not None
    comment = entry.summary + (". Add its login or query again: those are not stored." * is_signed)
    keys: Commented = {"path": (_relative(entry.dataset.path, folder), comment)}
    if entry.name != default_name(entry.dataset.path):
        keys["name"] = (entry.name, "")
    if entry.split not in (None, "train"):
        keys["split"] = (entry.split, "")
    keys |= entry.keys
    if "images" in keys:
        places = [_relative(absolute(each), folder) for each in keys["images"][0]]
        keys["images"] = (places if places[1:] else places[0], "")
    if entry.source.folds is not None:
        keys["fold"] = (int(entry.source.folds.min()), "the one that validates")
    if repeat > 1:
        keys["repeat"] = (repeat, "samples that an epoch takes of each record")
    if entry.holdout:
        keys["holdout"] = (entry.holdout, "kept for validation, for want of a split of its own")
    if entry.is_unbalanced:
        keys["balance"] = (0.5, "rare classes are drawn more often; 0 is as they come")
    return keys


def _relative(path: Path, folder: Path) -> str:
    """Relative, unless all that the two places share is the root."""
    start = folder.resolve()
    if path.parts[:2] != start.parts[:2]:
        return path.as_posix()
    relative = Path(os.path.relpath(path, start)).as_posix()
    return path.as_posix() if relative.startswith("~") else relative  # or it would mean home


def _entries(key: str, entries: list[Commented]) -> Iterator[str]:
    yield f"{key}:"
    for entry in entries:
        yield from _keys(entry, "  - ", "    ")


def _keys(keys: Commented, first: str = "", indent: str = "") -> Iterator[str]:
    for number, (key, (value, comment)) in enumerate(keys.items()):
        line = f"{indent if number else first}{_flow(key)}: {_flow(value)}"
        if isinstance(value, dict) and len(line) > WIDTH:
            yield from [indent + _comment(comment)] * bool(comment)
            yield f"{indent if number else first}{_flow(key)}:"
            yield from _keys({k: (v, "") for k, v in value.items()}, f"{indent}  ", f"{indent}  ")
        elif not comment:
            yield line
        elif len(line) + len(comment) + 4 <= WIDTH:
            yield f"{line}  {_comment(comment)}"
        else:
            yield from (indent + _comment(comment), line)


def _flow(value: Any) -> str:
    """On one line. Only double quotes can hold a line break or a stray byte that way."""
    if isinstance(value, str) and not value.isprintable():
        return '"' + value.encode("unicode_escape").decode().replace('"', '\\"') + '"'
    return dump_yaml([value], one_line=True)[1:-1]


def _comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else "?" for letter in text)
