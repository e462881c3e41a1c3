"""Turning what pydantic finds into messages that name the key and the cure."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
MOST_SHOWN = 20


class MistakesError(FeedlineError):
    """Several mistakes, one in each of `args`, which are told together."""

    def __str__(self) -> str:
        rest = len(self.args) - MOST_SHOWN
        return "\n".join([*self.args[:MOST_SHOWN], *[f"And {rest:,} more."] * (rest > 0)])


def refuse(mistakes: Iterable[str], cause: BaseException | None = None) -> None:
    """Raise the `mistakes` as one error, if there are any."""
    if found := list(dict.fromkeys(mistakes)):
        raise (MistakesError if len(found) > 1 else FeedlineError)(*found) from cause


@contextlib.contextmanager
def noting(mistakes: list[str]) -> Iterator[None]:
    """Add any mistake found inside to `mistakes`, and carry on after the block."""
    try:
        yield
    except (ValidationError, FeedlineError) as error:
        mistakes += explain(error)


@contextlib.contextmanager
def at(place: str) -> Iterator[None]:
    """Begin the message of any mistake found inside with `place`, a file or a key."""
    try:
        yield
    except (ValidationError, FeedlineError) as error:
        refuse((f"{place}: {mistake}" for mistake in explain(error)), error.__cause__)


def explain(error: ValueError) -> list[str]:
    """Each mistake, as a sentence."""
    if not isinstance(error, ValidationError):
        return list(error.args) if isinstance(error, MistakesError) else [str(error)]
    sentences, refused = [], set()
    for found in error.errors(include_url=False):
        key = key_path(found["loc"])
        if found["type"] == "value_error":
            problems = (problem.rstrip(".") for problem in explain(found["ctx"]["error"]))
            sentences += [f"{key}: {problem}." if key else f"{problem}." for problem in problems]
        elif key not in refused:  # or it would be told again for each branch of a union
            sentences.append(_sentence(key, found))
        refused.add(key)
    return sentences


def _sentence(key: str, found: Mapping[str, Any]) -> str:
    value, kind = found["input"], found["type"]
    if kind == "missing":
        return f"{key} is missing; add it."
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
