"""The kinds of value that a plan's keys take, and the base of its mappings."""

import os
import unicodedata
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from feedline.errors import suggest


class Keys(BaseModel):
    """A mapping in a plan. Each key's docstring is its description in the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )
    #: The key that a lone value stands for, as in `model: resnet18`.
    short_for: ClassVar[str | None] = None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if cls.short_for and isinstance(given, str | int | os.PathLike):
            return {cls.short_for: given}
        if not isinstance(given, Mapping):
            return given
        given = cls.gather(dict(given))
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f'unknown key "{key}"; {suggest(key, cls.model_fields, "keys")}')
        return given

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


def _name(value: Any) -> Any:
    """A source may be called 2024, and macOS spells accents apart from their letters."""
    return (
        unicodedata.normalize("NFC", str(value)) if isinstance(value, str | int | float) else value
    )


def _absolute(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder", Path.cwd())
    path = folder / path.expanduser()
    # Links are left as they are unless a ".." has to be followed through them.
    return path.resolve() if ".." in path.parts else path


def _yes_or_no(value: Any) -> Any:
    words = {"yes": True, "on": True, "no": False, "off": False}
    return words.get(value.lower(), value) if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | Mapping | os.PathLike) else value


def _fraction(value: Any) -> Any:
    return float(Fraction(value)) if isinstance(value, str) and "/" in value[:-1] else value


Name = Annotated[str, BeforeValidator(_name), Field(min_length=1)]
Location = Annotated[
    Path,
    BeforeValidator(lambda value: str(value) if isinstance(value, int) else value),
    AfterValidator(_absolute),
]
Share = Annotated[float, BeforeValidator(_fraction), Field(ge=0, allow_inf_nan=False)]
Arguments = dict[str, Annotated[Any, BeforeValidator(_yes_or_no)]]
OneOrMore = BeforeValidator(_as_list)
