"""One line of a prediction's output."""

from collections.abc import Callable
from typing import Any, NamedTuple

from feedline.media.image import Pixels


class Result(NamedTuple):
    fields: dict[str, Any]  #: `file`, then the task's prediction or an `error`
    name: str = ""  #: under the folder that was given
    pixels: Callable[[], Pixels] | None = None  #: reads a still picture, to draw on
    row: dict[str, Any] | None = None  #: the task's columns of a table, if they were asked for
    drawn: Callable[[], Pixels | None] | None = None  #: gives a picture with the prediction on it


def failure(file: str, reason: str) -> Result:
    return Result({"file": file, "error": reason})
