"""The files of class names that lie beside masks, in the forms that labelling tools write."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from feedline.errors import FeedlineError
from feedline.sources.files.listing import files_in
from feedline.sources.files.text import MAX_LABEL_BYTES, read_lines, read_text
from feedline.sources.indexing.packed import class_name

_FILE = re.compile(r"_?(class(es|_?names|_dict.*)|label(s|_?map|_colou?rs|_names)|id2label)")
_GAP = r"[\s,;:=]+"
_COLOUR = re.compile(rf"#([0-9a-fA-F]{{6}})\b|(?<![\w.])(\d+){_GAP}(\d+){_GAP}(\d+)(?!{_GAP}\d)\b")
_NUMBER = re.compile(rf"^(\d+)\.?{_GAP}|{_GAP}(\d+)$")
_HEADING = re.compile(r"\b(names?|class(es)?|labels?|id|value|index|class_\w+)\b", re.IGNORECASE)


class Name(NamedTuple):
    name: str
    value: int | None = None
    colour: int | None = None  #: 0xRRGGBB


def find_names(folders: Iterable[Path]) -> tuple[Path | None, list[Name]]:
    """The first file of class names in these folders, and its rows."""
    for folder in folders:
        for file in files_in(folder, (".txt", ".csv", ".json", ".names")):
            if file.suffix == ".names" or _FILE.fullmatch(file.stem.lower()):
                names = read_names(file)
                # labels.csv is as often a table with a row for each image.
                if names and not any(re.search(r"\.(jpe?g|png|tiff?)\b", n.name) for n in names):
                    return file, names
    return None, []


def read_names(file: Path) -> list[Name]:
    if file.suffix.lower() != ".json":
        lines = (
            line.replace('"', "").strip(" \t,;") for _, line in read_lines(file, MAX_LABEL_BYTES)
        )
        return _from_lines([line for line in lines if line and not re.match(r"#(?!\w{6}\b)", line)])
    try:
        return _from_json(json.loads(read_text(file, MAX_LABEL_BYTES)))
    except (ValueError, RecursionError) as error:
        raise FeedlineError(
            f"{file} cannot be read as class names ({error}); mend it, or give `classes`."
        ) from None


def _from_lines(lines: list[str]) -> list[Name]:
    if not lines:
        return []
    rows = [_row(line) for line in lines]
    if len(rows) > 1 and rows[0][1:] == (None, None) and _HEADING.search(lines[0]):
        rows = rows[1:]
    has_numbers = all(row[1:] != (None, None) for row in rows)
    if has_numbers and len({row.name for row in rows}) == len(rows):  # unlike "type 1", "type 2"
        return rows
    if len(lines) == 1:
        lines = re.split("[,;]", lines[0])
    elif lines[0].lower() in ("name", "names", "class", "classes", "label", "__ignore__"):
        lines = lines[1:]  # a heading, or LabelMe's name for -1
    return [Name(class_name(line)) for line in lines]


def _row(line: str) -> Name:
    colour = value = None
    if found := _COLOUR.search(line):
        rgb = [min(int(part[:4]), 255) for part in found.groups()[1:] if part]
        colour = int(found[1], 16) if found[1] else int.from_bytes(bytes(rgb))
        line = f"{line[: found.start()]} {line[found.end() :]}".strip(" \t,;:=()[]")
    if found := _NUMBER.search(line):
        value = int((found[1] or found[2])[:9])
        line = line[: found.start()] + line[found.end() :]
    return Name(class_name(line), value, colour)


def _from_json(content: Any) -> list[Name]:
    if isinstance(content, dict):
        for key in ("classes", "labels", "names", "id2label"):
            if isinstance(content.get(key), list | dict):
                return _from_json(content[key])
        return [
            _entry(each, int(key))
            if key.isdecimal()
            else _entry({"name": key, "id": each, "color": each})
            for key, each in content.items()
        ]
    return [_entry(each) for each in content] if isinstance(content, list) else []


def _entry(entry: Any, value: int | None = None) -> Name:
    if not isinstance(entry, dict):
        return Name(class_name(entry), value)
    name = entry.get("name") or entry.get("title") or entry.get("label")
    if name is None:
        raise ValueError('an entry has no "name"')
    value = entry["id"] if isinstance(entry.get("id"), int) else value
    return Name(class_name(name), value, _row(str(entry.get("color"))).colour)
