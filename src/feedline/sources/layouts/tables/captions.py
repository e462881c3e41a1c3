"""A table's column of captions."""

import ast
import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

from feedline.errors import FeedlineError, listing
from feedline.sources.layouts.tables.cells import is_list
from feedline.sources.layouts.tables.keys import Columns, place_of

#: What such a column is called. The first line's names go before the second's.
_NAMES = (
    {"caption", "captions"},
    {"text", "txt", "prompt", "description", "sentence", "sentences", "comment"},
)


def caption_places(names: Sequence[str], columns: Columns, table: Path | str) -> list[int]:
    """The place of the column of captions, or nothing."""
    if columns.label:
        raise FeedlineError(
            "`columns.label` does not apply to unlabelled data. A column of texts is "
            "`columns: {caption: NAME}`."
        )
    if columns.caption:
        return [place_of(columns.caption, names, table)]
    likely = ([n for n, name in enumerate(names) if name.lower() in usual] for usual in _NAMES)
    if len(places := next(filter(None, likely), [])) > 1:
        raise FeedlineError(
            f"{table}: the captions could be in any of the columns "
            f"{listing(names[n] for n in places)}; name one with `columns: {{caption: NAME}}`."
        )
    return places


def captions_in(cell: str) -> list[str]:
    """Several where it is a list of strings, as JSON or Python write one."""
    for parse in (json.loads, ast.literal_eval) if is_list(cell.strip()) else ():
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
            texts = parse(cell.strip())
            if all(isinstance(each, str) for each in texts):
                return list(texts)
    return [cell]
