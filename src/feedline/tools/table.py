"""Predictions as a CSV file, with a row for each picture."""

import codecs
import contextlib
import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from feedline.errors import FeedlineError
from feedline.storage.urls import is_url
from feedline.system.atomic import replacing, writing
from feedline.training.task import Task

Row = dict[str, Any]
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def require_table(task: Task, file: Path, data: Iterable[Path]) -> None:
    """That the task has rows, and that `file` is no part of the `data` that is read."""
    if type(task).table_rows is Task.table_rows:
        raise FeedlineError(
            f"The predictions of {type(task).__name__} do not fit into a table, so leave out "
            "--csv. `feedline predict` prints them as JSON."
        )
    if file.is_dir():
        raise FeedlineError(f"--csv must name a file, but {file} is a folder.")
    for path in data if file.exists() else ():
        if not is_url(str(path)) and file.resolve().is_relative_to(path.resolve()):
            raise FeedlineError(
                f"--csv would replace {file}, which is among the data that is read. Name another "
                "file, or remove that one."
            )


@contextlib.contextmanager
def writing_table(file: Path, first: Sequence[str]) -> Iterator[Callable[[Row], None]]:
    """A function that adds a row. That of a bad file has only the `first` columns."""
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as stream:
        writer = csv.writer(codecs.getwriter("utf-8")(stream, "backslashreplace"))
        columns: list[str] = []
        waiting: list[Row] = []  # for a row that tells the columns

        def flush(names: Iterable[str]) -> None:
            if not columns:
                columns.extend(dict.fromkeys([*first, *names]))
                writer.writerow(map(_cell, columns))
            writer.writerows([_cell(row.get(name)) for name in columns] for row in waiting)
            waiting.clear()

        def add(row: Row) -> None:
            waiting.append(row)
            if columns or row.keys() - first:
                flush(row)

        yield add
        flush(())


@contextlib.contextmanager
def one_pass(model: nn.Module) -> Iterator[None]:
    """The rows of a batch need the outputs that its figures or its predictions have just had."""
    forward, own, last = model.forward, vars(model).get("forward"), list[Tensor]()

    def remembering(*inputs: Any, **named: Any) -> Any:
        is_plain = len(inputs) == 1 and not named and isinstance(inputs[0], Tensor)
        if is_plain and last and torch.equal(inputs[0], last[0]):
            return last[1].clone()
        output = forward(*inputs, **named)
        last[:] = (inputs[0], output.clone()) if is_plain and isinstance(output, Tensor) else ()
        return output

    model.forward = remembering
    try:
        yield
    finally:
        del model.forward
        if own:
            model.forward = own


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run gets a quote in front. A float32 gets its own digits."""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
    is_single = isinstance(value, float) and float(np.float32(value)) == value
    return str(np.float32(value)) if is_single else value
