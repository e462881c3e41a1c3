"""One entry under `stages:`, and what it comes to once it has inherited the rest."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, TypeAdapter, field_validator, model_validator

from feedline.errors import FeedlineError, listing
from feedline.geometry.affine import Size
from feedline.order.hashing import key_of
from feedline.order.timeline import Length
from feedline.plan.messages import refuse, shown
from feedline.plan.training import LARGEST, Patterns
from feedline.plan.values import Arguments, Keys, Name, OneOrMore, Share, exact
from feedline.transforms.settings import Count, Overlap, Positive, Whole

MAX_SIDE = 16_384
MAX_BATCH = 10_000_000
MAX_CROPS = 10_000
Side = Annotated[Whole, Field(ge=1, le=MAX_SIDE)]


class MultiScale(Keys):
    """A square size that is drawn anew every few steps."""

    min: Side
    """The smallest side."""
    max: Side
    """The largest side."""
    step: Count = 32
    """Sizes are `min`, `min + step`, and so on up to `max`."""
    every: Count = 10
    """Steps between draws."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise ValueError("`min` must not be above `max`")
        return self

    @property
    def sides(self) -> range:
        return range(self.min, self.max + 1, self.step)

    def at(self, seed: int, step: int) -> Size:
        side = self.sides[key_of("size", seed, step // self.every) % len(self.sides)]
        return side, side


class WindowKeys(Keys):
    """Validating and predicting on large pictures in windows of `val_size`."""

    overlap: Overlap = 0.25
    """The share of a window's side that it has in common with the next."""
    short_side: Count | None = None
    """Pictures are scaled to this first. By default as in the last stage's `random_crop`."""


def _fixed_size(value: Any) -> Any:
    if isinstance(value, list | tuple) and len(value) == 2:
        return value
    if isinstance(value, int | float) or str(value).isdecimal():
        return (TypeAdapter(Side).validate_python(value),) * 2
    raise ValueError(f"it must be one whole number or [height, width], not {shown(value)}")


def _any_size(value: Any) -> Any:
    if isinstance(value, Mapping | MultiScale):
        return MultiScale.model_validate(value)
    return TypeAdapter(FixedSize).validate_python(value)


FixedSize = Annotated[tuple[Side, Side], BeforeValidator(_fixed_size)]
AnySize = Annotated[tuple[int, int] | MultiScale, BeforeValidator(_any_size)]
TransformList = Annotated[list[Any], OneOrMore]


class CropKeys(Keys):
    """A group of crops that each picture gives, every one with its own random draws."""

    count: Annotated[Count, Field(le=MAX_CROPS)] = 1
    """Crops of each picture."""
    size: AnySize | None = None
    """By default the stage's."""
    transforms: TransformList | None = None
    """By default the stage's."""


class StageKeys(Keys):
    """A stretch of training. What it does not give, it takes from the stage before."""

    advice = "Values for the task go under `flags`."

    name: Name | None = None
    """By default `stage0`, `stage1`, and so on."""
    epochs: Count | None = None
    """The stage's length; or give `steps`."""
    steps: Count | None = None
    """The stage's length; or give `epochs`."""
    size: AnySize | None = None
    """One number, [height, width], or {min, max, step, every} for multi-scale training."""
    transforms: TransformList | None = None
    """Names, or {name: {settings}}, applied in order."""
    crops: dict[Name, CropKeys] | None = None
    """Named groups of crops of each picture, which arrive as `batch.crops`. {} ends them."""
    mix: dict[Name, Share] | None = None
    """Each source's share in this stage. Sources that it does not name are left out."""
    flags: Arguments | None = None
    """Values for the task, which arrive as `batch.flags`."""
    batch_size: Count | None = None
    """For all ranks together."""
    val_every: Count | None = None
    """Epochs between validations."""
    freeze: Patterns | None = None
    """What does not learn: `backbone`, or patterns of parameter names. [] thaws everything."""
    lr: Annotated[Positive, Field(le=LARGEST)] | None = None
    """In place of the optimizer's. The schedule still scales it."""
    hold_lr: bool = False
    """Keep the learning rate that the stage finds; the schedule spans the other stages."""

    @field_validator("crops", mode="before")
    @classmethod
    def _groups_have_names(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and not isinstance(
            given.get("count", {}), Mapping | CropKeys
        ):
            raise ValueError("each group needs a name, as in {views: {count: 2, size: 224}}")
        return given

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if self.epochs is None and self.steps is None:
            raise ValueError("it needs a length; add `epochs` or `steps`")
        if self.epochs and self.steps:
            raise ValueError("it has both `epochs` and `steps`; keep one")
        if self.mix is not None and not any(self.mix.values()):
            raise ValueError("`mix` must give some source a share above 0")
        return self


@dataclass(frozen=True)
class SourceShare:
    """What the stream needs to know of a training source."""

    name: str
    length: int
    repeat: float = 1
    weight: float | None = None


def inherit(
    stages: Sequence[StageKeys], sources: Sequence[str], **defaults: Any
) -> list[StageKeys]:
    """The stages with every key filled in, the first from `defaults`."""
    values = {"flags": {}, **defaults}
    filled: list[StageKeys] = []
    mistakes = []
    for number, stage in enumerate(stages):
        for source in sorted((stage.mix or {}).keys() - set(sources)):
            mistakes.append(
                f'stages[{number}].mix names "{source}"; the sources are {listing(sources)}.'
            )
        for key in (
            "size",
            "transforms",
            "crops",
            "mix",
            "flags",
            "batch_size",
            "val_every",
            "freeze",
            "lr",
        ):
            if getattr(stage, key) is not None:
                values[key] = getattr(stage, key)
        name = stage.name or f"stage{number}"
        if any(name == earlier.name for earlier in filled):
            mistakes.append(f'stages[{number}].name: an earlier stage is called "{name}" too.')
        filled.append(_with_crops_filled(stage.model_copy(update={**values, "name": name})))
    refuse(mistakes)
    return filled


def _with_crops_filled(stage: StageKeys) -> StageKeys:
    """Its own `size` and `transforms` become the first group's, since `images` has those."""
    if not stage.crops:
        return stage
    usual = {"size": stage.size, "transforms": stage.transforms}
    crops = {
        name: group.model_copy(update={k: v for k, v in usual.items() if getattr(group, k) is None})
        for name, group in stage.crops.items()
    }
    first = next(iter(crops.values()))
    return stage.model_copy(update={"crops": crops} | {key: getattr(first, key) for key in usual})


def shares_and_length(
    stage: StageKeys, sources: Sequence[SourceShare]
) -> tuple[list[Fraction], Length]:
    """Each source's share of a filled-in stage, and the stage's length."""
    sizes = [source.length * exact(source.repeat) for source in sources]
    if stage.mix is not None:
        shares = [exact(stage.mix.get(source.name, 0)) for source in sources]
    elif any(source.weight for source in sources):
        shares = [exact(source.weight or 0) for source in sources]
    else:
        shares = sizes
    records = sum((size for size, share in zip(sizes, shares, strict=True) if share), Fraction())
    assert stage.batch_size is not None
    if stage.batch_size > MAX_BATCH:
        raise FeedlineError(
            f"batch_size is {shown(stage.batch_size)}, but it must be at most {MAX_BATCH:,}."
        )
    if min(records / stage.batch_size, stage.steps or records) > sys.maxsize:  # `len` stops there
        _, source = max(zip(sizes, sources, strict=True), key=lambda pair: pair[0])
        raise FeedlineError(
            f'the `repeat` of "{source.name}" is {source.repeat:g}, which gives an epoch more '
            "steps than can be counted; lower it."
        )
    return shares, Length(records, stage.batch_size, stage.epochs, stage.steps)
