"""The files of class names that lie beside masks, in the forms that labelling tools write."""

import contextlib
import csv
import io
import json
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from feedline.errors import FeedlineError
from feedline.sources.files.listing import files_in
from feedline.sources.files.text import MAX_LABEL_BYTES, read_text, sample
from feedline.sources.indexing.packed import class_name

_FILE = re.compile(r"_?(class(es|_?names|_dict.*)|label(s|_?map|_colou?rs|_names)|id2label)")
_GAP = r"[\s,;:=]+"
_COLOUR = re.compile(rf"#([0-9a-fA-F]{{6}})\b|(?<![\w.])(\d+){_GAP}(\d+){_GAP}(\d+)(?!{_GAP}\d)\b")
_NUMBER = re.compile(rf"^(\d+)\.?{_GAP}|{_GAP}(\d+)$")
_HEADING = re.compile(r"\b(names?|class(es)?|labels?|id|value|index|class_\w+)\b", re.IGNORECASE)
_SPELLINGS = {
    "name": "name names class classes classname classnames label labelname title",
    "id": "id value pixelvalue index classid labelid",
    "color": "color colour rgb hex",
    "r": "r red",
    "g": "g green",
    "b": "b blue",
}
_COLUMNS = {word: key for key, words in _SPELLINGS.items() for word in words.split()}


class Name(NamedTuple):
    name: str
    value: int | None = None
    colour: int | None = None  #: 0xRRGGBB


def names_classes(file: Path) -> bool:
    """Whether it is called like a file of names, and not like one with a row for each image."""
    return bool(_FILE.fullmatch(stem := file.stem.lower())) and stem not in ("labels", "_classes")


def find_names(folders: Iterable[Path]) -> tuple[Path | None, list[Name]]:
    """The first file of class names in these folders, and its rows."""
    for folder in folders:
        for file in files_in(folder, (".txt", ".csv", ".json", ".names")):
            if file.suffix != ".names" and not _FILE.fullmatch(file.stem.lower()):
                continue
            # labels.csv is as often a table with a row for each image.
            if not re.search(r"\.(jpe?g|png|tif)", sample(file)) and (names := read_names(file)):
                return file, names
    return None, []


def read_names(file: Path) -> list[Name]:
    text = read_text(file, MAX_LABEL_BYTES)
    try:
        if file.suffix.lower() == ".json":
            return _from_json(json.loads(text))
        lines = (line.replace('"', "").strip(" \t,;") for line in text.splitlines())
        return _from_table(text) or _from_lines(
            [line for line in lines if line and not re.match(r"#(?!\w{6}\b)", line)]
        )
    except (ValueError, RecursionError, csv.Error) as error:
        raise FeedlineError(
            f"{file} cannot be read as class names ({error}); mend it, or give `classes`."
        ) from None


def _from_table(text: str) -> list[Name]:
    """The rows under a heading that tells the names from the values or colours; else none."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=max(",;\t", key=text.count))
    rows = ([cell.strip() for cell in row] for row in reader if any(map(str.strip, row)))
    for heading in islice(rows, 5):
        keys = [_COLUMNS.get(re.sub("[^a-z]", "", cell.lower())) for cell in heading]
        if "name" in keys and {"id", "color", "r"} & set(keys):
            break
    else:
        return []
    names = []
    for row in rows:
        cells: dict[Any, Any] = dict(zip(keys, row + [""] * len(keys), strict=False))
        numbers = {key: _whole(cells[key]) for key in ("id", "r", "g", "b") if key in cells}
        if None in numbers.values() or not cells["name"]:
            raise ValueError(f"line {reader.line_num} lacks a name or a whole number")
        if "r" in cells:
            cells["color"] = [numbers.get(channel) for channel in "rgb"]
        names.append(_entry(cells))
    return names


def _whole(written: Any) -> int | None:
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        return int(float(written)) if float(written).is_integer() else None
    return None


def _from_lines(lines: list[str]) -> list[Name]:
    if not lines:
        return []
    rows = [_row(line) for line in lines]
    if len(rows) > 1 and rows[0][1:] == (None, None) and _HEADING.search(lines[0]):
        rows = rows[1:]
    if any(row.value is None for row in rows):  # then a number is part of its name
        rows = [_row(line, numbered=False) for line in lines[-len(rows) :]]
    has_numbers = all(row[1:] != (None, None) for row in rows)
    if has_numbers and len({row.name for row in rows}) == len(rows):  # unlike "type 1", "type 2"
        return rows
    if sum(bool(re.search(r"\d\s*[,;\t]|[,;\t]\s*\d", line)) for line in lines) > len(lines) / 2:
        raise ValueError("each row must have its own name, and a value or a colour")
    if len(lines) == 1:
        lines = re.split("[,;]", lines[0])
    elif lines[0].lower() in ("name", "names", "class", "classes", "label", "__ignore__"):
        lines = lines[1:]  # a heading, or LabelMe's name for -1
    return [Name(class_name(line)) for line in lines]


def _row(line: str, numbered: bool = True) -> Name:
    colour = value = None
    if found := _COLOUR.search(line):
        rgb = [min(int(part[:4]), 255) for part in found.groups()[1:] if part]
        colour = int(found[1], 16) if found[1] else int.from_bytes(bytes(rgb))
        line = f"{line[: found.start()]} {line[found.end() :]}".strip(" \t,;:=()[]")
    if numbered and (found := _NUMBER.search(line)):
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
    value = _whole(entry.get("id", value))
    return Name(class_name(name), value, _row(str(entry.get("color"))).colour)
