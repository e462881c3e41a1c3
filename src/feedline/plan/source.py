"""One entry under `train:` or `val:`."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from feedline.plan.values import Arguments, Keys, Location, Name, PositiveShare, Share, Switch
from feedline.sources.files.listing import clean_name
from feedline.sources.layouts.masks.classes import parse_classes
from feedline.storage.path import default_name
from feedline.system.usercode import is_reference
from feedline.transforms.settings import Count, Finite, Positive, Probability, Whole

LAYOUT_OPTIONS = (
    *("columns", "where", "images", "masks", "classes"),
    *("flow", "scene_scale", "gap", "extras"),
)


class SourceKeys(Keys):
    """A dataset, and how the plan uses it."""

    short_for = "path"

    path: Location | None = None
    """The dataset's folder, archive, annotation file or shards, on a disk or at a URL."""
    dataset: str | None = None
    """In place of `path`: "module:callable", which gives a map-style dataset."""
    args: Arguments = Field(default_factory=dict)
    """Keyword arguments for `dataset`."""
    name: Name | None = None
    """Begins the ids and keys the order. By default the path's last part."""
    format: str | None = None
    """The layout, where recognising it from the files goes wrong."""
    split: Name | None = None
    """By default `train` under `train:` and `val` under `val:`."""
    repeat: PositiveShare = 1
    """The source counts as this many times its length."""
    weight: Share | None = None
    """The source's share of the stream, whatever its length. All sources give it, or none."""
    balance: Probability = 0
    """From 0 to 1: each class's share is in proportion to count^(1 - balance)."""
    holdout: Positive | None = None
    """A fraction or a count of the records to move to validation."""
    folds: Annotated[Whole, Field(ge=2)] | None = None
    """Divide the records into so many parts, of which `fold` moves to validation."""
    fold: Annotated[Whole, Field(ge=0)] | None = None
    """The part that validates: from 0, which is the default, or a value of `columns.fold`."""
    local_copy: Switch = False
    """Keep the files of a slow mounted disk in the disk cache, as those of a URL are."""
    rename: dict[Name, Name | None] = Field(default_factory=dict)
    """New names for classes; null drops a class."""
    columns: Any = None
    """Which columns hold the file and the label; in a table, also the group, split and fold."""
    where: dict[Name, Any] | None = None
    """For tables: keep only the rows that have, in each of these columns, one of its values."""
    images: Location | Annotated[list[Location], Field(min_length=1)] | None = None
    """The folder or archive of the images, where it is not recognised. A table takes several."""
    range: tuple[Finite, Finite] | None = None
    """For pixels of more than 8 bits: the values that become 0 and 255."""
    masks: Location | None = None
    """The folder of the masks, where it is not recognised. For videos, it has one per video."""
    classes: Any = None
    """For masks: each class's value, "#RRGGBB" colour, or a list of those. Or just the names."""
    sigmas: Positive | Annotated[list[Positive], Field(min_length=1)] | None = None
    """For keypoints: the OKS sigma of each point, or one for all. COCO's 17 have their own."""
    flow: Location | None = None
    """For videos: a folder with the optical flow of each video."""
    scene_scale: Positive | None = None
    """For scenes: multiplies translations and depth."""
    gap: tuple[Count, Count] | None = None
    """For scenes: replaces the `gap` of the `views` transform."""
    extras: dict[str, str] | None = None
    """For scenes: tensors to pass through, as {name: "folder/{key}.safetensors"}."""

    @field_validator("classes")
    @classmethod
    def _well_formed(cls, classes: Any) -> Any:
        """Names become text, as they are once a plan has been stored."""
        if classes is None:
            return None
        names = parse_classes(classes).names
        return (
            dict(zip(names, classes.values(), strict=True))
            if isinstance(classes, Mapping)
            else names
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.path is None) == (self.dataset is None):
            raise ValueError("give either `path` or `dataset`")
        if self.dataset is not None and not is_reference(self.dataset):
            raise ValueError(
                f'`dataset` must be "module:callable"; for files, write `path: {self.dataset}`'
            )
        if self.dataset is None and self.args:
            raise ValueError("`args` goes with `dataset`, not with `path`")
        if self.dataset and self.local_copy:
            raise ValueError("`local_copy` goes with `path`, not with `dataset`")
        if self.dataset and (self.split or self.format or self.options):
            raise ValueError("a `dataset` takes its split and other settings through `args`")
        if self.holdout and self.holdout >= 1 and not float(self.holdout).is_integer():
            raise ValueError(
                f"`holdout` is {self.holdout}, but must be a fraction below 1 or a whole count"
            )
        if self.holdout and self.has_folds:
            raise ValueError("give either `holdout` or folds, since each chooses what validates")
        if self.fold is not None and not (self.folds or self._has_fold_column):
            raise ValueError("`fold` needs `folds`, their number, or `columns: {fold: NAME}`")
        if self.folds and not self._has_fold_column and (self.fold or 0) >= self.folds:
            raise ValueError(f"`fold` is {self.fold}, but must be from 0 to {self.folds - 1}")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` must be [low, high], with the lower number first")
        if ":" in self.title:
            raise ValueError(f'the name "{self.title}" has a colon; give the source another `name`')
        return self

    @property
    def title(self) -> str:
        """The name, given or not."""
        if self.name:
            return self.name
        return (
            clean_name(default_name(self.path))
            if self.path
            else str(self.dataset).rpartition(":")[2]
        )

    @property
    def options(self) -> dict[str, Any]:
        """The keys that only some layouts take."""
        return {key: value for key in LAYOUT_OPTIONS if (value := getattr(self, key)) is not None}

    @property
    def has_folds(self) -> bool:
        return bool(self.folds or self._has_fold_column)

    @property
    def _has_fold_column(self) -> bool:
        return isinstance(self.columns, Mapping) and self.columns.get("fold") is not None
