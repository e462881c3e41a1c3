"""Turning what pydantic finds into messages that name the key and the cure."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError

from feedline.errors import FeedlineError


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
    wanted = found["msg"].split(", unable to")[0].split(", got a")[0].replace("a valid ", "a ")
    wanted = wanted.replace("Input should", "it must").replace("a integer", "a whole number")
    if kind in ("model_type", "dict_type"):
        wanted = "it must be a mapping of keys to values"
    return f"{key or 'the value'} is {_shown(value)}, but {wanted[0].lower()}{wanted[1:]}."


def key_path(location: Sequence[str | int]) -> str:
    """`stages[1].mix`, without the names that pydantic gives to the branches of a union."""
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step}"
        for step in location
        if isinstance(step, int)
        or not ("[" in step or step.startswith("constrained-") or step in ("int", "float", "bool"))
    )
    return "".join(steps).lstrip(".")


def _shown(value: Any) -> str:
    text = "empty" if value is None else f'"{value}"' if isinstance(value, str) else str(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
