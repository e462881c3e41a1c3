"""A source's `columns` and `where`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from feedline.errors import FeedlineError, suggest
from feedline.sources.files.listing import clean_name

Value = str | int | float | None
Where = dict[str, list[Value]]


class Columns(NamedTuple):
    """Those that the plan names, each by its name or its number from 1."""

    file: str | None = None
    label: tuple[str, ...] = ()
    separator: str | None = None
    group: str | None = None
    split: str | None = None
    fold: str | None = None
    caption: str | None = None

    @classmethod
    def parse(cls, given: Any) -> Self:
        if isinstance(given, list | tuple) and len(given) == 2:
            given = {"file": given[0], "label": given[1]}
        if not isinstance(given, Mapping | None):
            raise FeedlineError(f"columns must look like {{file: NAME, label: NAME}}, not {given}.")
        roles: dict[str, Any] = {}
        for role, names in (given or {}).items():
            if role not in cls._fields:
                choices = suggest(role, cls._fields, "keys")
                raise FeedlineError(f'columns has no key "{role}"; {choices}')
            if names is None:
                continue
            many = names if role == "label" and isinstance(names, list | tuple) else [names]
            if not many or not all(isinstance(each, str | int | float) for each in many):
                raise FeedlineError(f"columns.{role} must name a column, not be {names}.")
            if len(set(many)) < len(many):
                raise FeedlineError(f"columns.label names a column twice: {names}.")
            roles[role] = tuple(map(str, many)) if role == "label" else str(names)
        if roles.get("separator") == "":
            raise FeedlineError('columns.separator is empty; write one such as " " or "|".')
        return cls(**roles)


def parse_where(given: Any) -> Where:
    if not isinstance(given, Mapping | None):
        raise FeedlineError(f"where must look like {{COLUMN: [VALUE, VALUE]}}, not {given}.")
    where = {}
    for name, values in (given or {}).items():
        many = list(values) if isinstance(values, list | tuple) else [values]
        if not many or not all(isinstance(each, Value) for each in many):
            raise FeedlineError(f"where.{name} must be a value or a list of them, not {values}.")
        where[str(name)] = many
    return where


def place_of(name: str, names: Sequence[str], table: object) -> int:
    """The place of the column with this name, or with this number from 1."""
    wanted = clean_name(name)
    for choices in (names, [str(number + 1) for number in range(len(names))]):
        if wanted in choices:
            return choices.index(wanted)
    raise FeedlineError(f'{table} has no column "{name}"; {suggest(name, names, "columns")}')
