"""Turning what pydantic finds into messages that name the key and the cure."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError

from feedline.errors import FeedlineError

# What a value must do, by how the name of pydantic's error begins.
_WANTED = {
    "int_": "be a whole number",
    "float_": "be a number",
    "finite_number": "be a finite number",
    "bool_": "be true or false",
    "string_too_short": "be a name",
    "string_": "be text",
    "path_": "be a path",
    "list_": "be a list",
    "tuple_": "be a list",
    "dict_": "be a mapping, as in {{key: value}}",
    "model_": "be a mapping, as in {{key: value}}",
    "too_short": "list at least {min_length}",
    "too_long": "list at most {max_length}",
    "greater_than_equal": "be at least {ge}",
    "greater_than": "be above {gt}",
    "less_than_equal": "be at most {le}",
    "less_than": "be below {lt}",
    "literal_": "be {expected}",
    "frozen_": "stay as it is",
}


@contextlib.contextmanager
def at(place: str) -> Iterator[None]:
    """Begin the message of any mistake found inside with `place`, a file or a key."""
    try:
        yield
    except ValidationError as error:
        raise FeedlineError(f"{place}: {explain(error)}") from None
    except FeedlineError as error:
        raise FeedlineError(f"{place}: {error}") from error.__cause__


def explain(error: ValidationError) -> str:
    """The first mistake, as a sentence."""
    found = error.errors(include_url=False)[0]
    key, value, kind = key_path(found["loc"]), found["input"], found["type"]
    if kind == "missing":
        return f"{key} is missing; add it."
    if kind == "value_error":
        problem = found["msg"].removeprefix("Value error, ").rstrip(".")
        return f"{key}: {problem}." if key else f"{problem}."
    limits = {
        name: f"{limit:g}" if isinstance(limit, float) else str(limit).replace("'", "")
        for name, limit in found.get("ctx", {}).items()
    }
    wanted = next((text for start, text in _WANTED.items() if kind.startswith(start)), None)
    cure = f"it must {wanted.format(**limits)}" if wanted else "that cannot be used here"
    return f"{key or 'the value'} is {shown(value)}, but {cure}."


def key_path(location: Sequence[str | int]) -> str:
    """`stages[1].mix`, without the names that pydantic gives to the branches of a union."""
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step}"
        for step in location
        if isinstance(step, int)
        or not ("[" in step or step.startswith("constrained-") or step in ("int", "float", "bool"))
    )
    return "".join(steps).lstrip(".")


def shown(value: Any) -> str:
    """A value much as a plan would spell it, cut short if it is long."""
    if value is None or (isinstance(value, str | list | dict) and not value):
        return "empty"
    try:
        text = json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, ValueError):  # keys that JSON cannot have
        text = f"a {type(value).__name__}"
    text = text if isinstance(value, str) else text.replace('"', "")
    return text if len(text) <= 60 else f"{text[:57]}..."
