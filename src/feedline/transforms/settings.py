"""The types of transforms' settings, which a plan's values are checked against."""

from typing import Annotated, Any

from numpy.random import Generator
from pydantic import AfterValidator, BeforeValidator, Field


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"it must be a number, not {str(value).lower()}")
    return value


def _both_ends(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value, value
    if len(value) != 2:
        raise ValueError(f"it must be [low, high] or one number, not {list(value)}")
    return value


def _plus_or_minus(value: Any) -> Any:
    return (-abs(value), abs(value)) if isinstance(value, int | float) else _both_ends(value)


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError(f"it must be [low, high], with the lower number first, not {list(ends)}")
    return ends


_NUMBER = BeforeValidator(_not_a_switch)

Finite = Annotated[float, Field(allow_inf_nan=False), _NUMBER]
Whole = Annotated[int, _NUMBER]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _NUMBER]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), _NUMBER]
Probability = Annotated[float, Field(ge=0, le=1), _NUMBER]
Overlap = Annotated[float, Field(ge=0, lt=1), _NUMBER]
Portion = Annotated[float, Field(gt=0, le=1), _NUMBER]
Count = Annotated[int, Field(ge=1), _NUMBER]

#: [low, high], or one number for both.
Range = Annotated[tuple[Positive, Positive], BeforeValidator(_both_ends), AfterValidator(_ordered)]
PortionRange = Annotated[
    tuple[Portion, Portion], BeforeValidator(_both_ends), AfterValidator(_ordered)
]
CountRange = Annotated[tuple[Count, Count], BeforeValidator(_both_ends), AfterValidator(_ordered)]
#: [low, high], or one number for plus or minus that much.
Spread = Annotated[tuple[Finite, Finite], BeforeValidator(_plus_or_minus), AfterValidator(_ordered)]


def uniform(rng: Generator, low: float, high: float) -> float:
    """As `rng.uniform`, which takes five times as long for one number."""
    return low + (high - low) * rng.random()
