"""What the text of a cell says. Parquet's cells are made text too, and its lists JSON."""

import contextlib
import json
import math
from collections.abc import Iterable

from feedline.sources.files.listing import clean_name
from feedline.sources.indexing.packed import class_name

Row = tuple[int, list[str]]  #: the number of a line, or of a row of Parquet, and its cells

OTHER_SEPARATORS = "|;,"
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def cleaned(cells: Iterable[str]) -> list[str]:
    return [clean_name(cell.strip()) for cell in cells]


def number_in(cell: str) -> float | None:
    """None unless it is a finite number."""
    try:
        number = float(cell)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def flag_in(cell: str) -> float | None:
    """As `number_in`, with 1 for true or yes and 0 for false or no."""
    number = number_in(cell)
    return _TRUTHS.get(cell.strip().lower()) if number is None else number


def is_list(cell: str) -> bool:
    """As JSON or Python write one."""
    return cell.startswith("[") and cell.endswith("]")


def names_in(cell: str, separator: str | None) -> list[str]:
    names: list[object] = [*cell.split(None if separator == " " else separator)]
    if is_list(cell := cell.strip()):
        names = [name.strip().strip("'\"") for name in cell[1:-1].replace("' '", "','").split(",")]
        with contextlib.suppress(ValueError, RecursionError):
            names = json.loads(cell)
    return [name for name in map(class_name, names) if name]
