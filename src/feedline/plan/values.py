"""The kinds of value that a plan's keys take, and the base of its mappings."""

import contextlib
import os
import re
import sys
import unicodedata
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from feedline.errors import suggest
from feedline.storage.path import StoragePath, absolute
from feedline.storage.urls import scheme_of
from feedline.transforms.settings import NonNegative, Positive


class Keys(BaseModel):
    """A mapping in a plan. Each key's docstring is its description in the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )
    #: The key that a lone value stands for, as in `model: resnet18`.
    short_for: ClassVar[str | None] = None
    #: Ends the message about an unknown key.
    advice: ClassVar[str] = ""

    @model_validator(mode="wrap")
    @classmethod
    def _known_keys(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if cls.short_for and isinstance(given, str | int | os.PathLike):
            given = {cls.short_for: given}
        if not isinstance(given, Mapping):
            return validate(given)
        given = cls.gather(dict(given))
        if not (unknown := [key for key in given if key not in cls.model_fields]):
            return validate(given)
        errors: list[Any] = [
            {"type": "value_error", "input": key, "ctx": {"error": ValueError(cls.unknown(key))}}
            for key in unknown
        ]
        try:  # to tell the mistakes in the other keys too
            validate({key: given[key] for key in given if key in cls.model_fields})
        except ValidationError as error:
            errors += error.errors()
        raise ValidationError.from_exception_data(cls.__name__, errors)

    @field_validator("*")
    @classmethod
    def _can_be_stored(cls, value: Any) -> Any:
        try:
            if any(isinstance(n, int) and abs(n) > sys.float_info.max for n in numbers_in(value)):
                raise ValueError("a number here has over 300 digits, which is too many")
        except RecursionError:
            raise ValueError("it is nested too deeply, or contains itself") from None
        return value

    @classmethod
    def unknown(cls, key: Any) -> str:
        """The message about a key that is not this mapping's."""
        return (
            f'unknown key "{key}"; {suggest(key, cls.model_fields, "keys")} {cls.advice}'.rstrip()
        )

    @classmethod
    def gather(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A chance to rearrange the keys before they are checked."""
        return given

    @classmethod
    def others_as_args(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Move keys that are not this mapping's own into its `args`."""
        others = {key: given.pop(key) for key in list(given) if key not in cls.model_fields}
        if others and isinstance(given.setdefault("args", {}), Mapping):
            given["args"] = {**given["args"], **others}
        return given


def exact(number: float) -> Fraction:
    """The fraction that was meant: 0.1 is 1/10, and Python's 1/3 is a third."""
    near = Fraction(number).limit_denominator(10**6)
    return near if float(near) == number else Fraction(repr(number))


def numbers_in(value: Any) -> Iterator[int | float]:
    """At any depth of lists and mappings."""
    if isinstance(value, int | float):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from numbers_in(each)


def with_text_keys(value: Any) -> Any:
    """A copy in which keys that JSON cannot have, such as tuples, are spelt as text."""
    if isinstance(value, dict):
        return {
            key if isinstance(key, str | int | float | None) else _key_text(key): with_text_keys(
                each
            )
            for key, each in value.items()
        }
    return [with_text_keys(each) for each in value] if isinstance(value, list | tuple) else value


def _key_text(key: Any) -> str:
    if isinstance(key, tuple):
        return ",".join(map(_key_text, key))
    return re.sub(r" at 0x\w+", "", str(key))  # an address differs from one process to the next


def _name(value: Any) -> Any:
    """A source may be called 2024, and macOS spells accents apart from their letters."""
    return (
        unicodedata.normalize("NFC", str(value)) if isinstance(value, str | int | float) else value
    )


def _absolute(path: Path, info: ValidationInfo) -> Path:
    return absolute(StoragePath(path), (info.context or {}).get("folder"))


def yes_or_no(value: Any) -> Any:
    """YAML leaves these words as text, since a class may be called `no`."""
    words = {"yes": True, "on": True, "no": False, "off": False}
    return words.get(value.lower(), value) if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | Mapping | os.PathLike) else value


def _fraction(value: Any) -> Any:
    """A share may be written 1/3."""
    if isinstance(value, str) and "/" in value:
        with contextlib.suppress(ValueError, ArithmeticError):
            return float(Fraction(value))
    return value


def _path_text(value: Any) -> Any:
    if value == "":
        raise ValueError("it must be a path, but is empty")
    if isinstance(value, str) and scheme_of(value):  # before pathlib tidies its slashes
        return absolute(value)
    return str(value) if isinstance(value, int) else value


Name = Annotated[str, Field(min_length=1), BeforeValidator(_name)]
Location = Annotated[Path, BeforeValidator(_path_text), AfterValidator(_absolute)]
Switch = Annotated[bool, BeforeValidator(yes_or_no)]
Share = Annotated[NonNegative, BeforeValidator(_fraction)]
PositiveShare = Annotated[Positive, BeforeValidator(_fraction)]
Arguments = dict[
    str,
    Annotated[Any, BeforeValidator(yes_or_no), PlainSerializer(with_text_keys, when_used="json")],
]
OneOrMore = BeforeValidator(_as_list)
