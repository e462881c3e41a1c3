"""The types of transforms' settings, which a plan's values are checked against."""

from typing import Annotated, Any

from numpy.random import Generator
from pydantic import AfterValidator, BeforeValidator, Field


def _both_ends(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


def _plus_or_minus(value: Any) -> Any:
    return (-abs(value), abs(value)) if isinstance(value, int | float) else value


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError("must be [low, high], with the lower number first")
    return ends


Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[Finite, Field(gt=0)]
NonNegative = Annotated[Finite, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Portion = Annotated[float, Field(gt=0, le=1)]
Count = Annotated[int, Field(ge=1)]

#: [low, high], or one number for both.
Range = Annotated[tuple[Positive, Positive], BeforeValidator(_both_ends), AfterValidator(_ordered)]
PortionRange = Annotated[
    tuple[Portion, Portion], BeforeValidator(_both_ends), AfterValidator(_ordered)
]
#: [low, high], or one number for plus or minus that much.
Spread = Annotated[tuple[Finite, Finite], BeforeValidator(_plus_or_minus), AfterValidator(_ordered)]


def uniform(rng: Generator, low: float, high: float) -> float:
    """As `rng.uniform`, which takes five times as long for one number."""
    return low + (high - low) * rng.random()
