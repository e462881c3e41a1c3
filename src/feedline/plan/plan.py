"""The plan: which datasets, in what proportions, through which stages, into which model."""

import copy
import os
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, PrivateAttr, ValidationError, ValidationInfo, model_validator

from feedline.errors import FeedlineError, listing
from feedline.geometry.affine import Size
from feedline.geometry.view import Transform
from feedline.plan.crops import build_crop_transforms, require_crops, unused_keys
from feedline.plan.messages import at, explain, noting, refuse
from feedline.plan.overrides import apply_overrides
from feedline.plan.source import SourceKeys
from feedline.plan.stage import FixedSize, MultiScale, StageKeys, TransformList, WindowKeys, inherit
from feedline.plan.tasks import data_name, recipe_of
from feedline.plan.training import LossKeys, ModelKeys, OptimizerKeys, ScheduleKeys, TrainingKeys
from feedline.plan.transform_list import build_transforms, name_and_settings, with_chooser
from feedline.plan.values import Location, OneOrMore
from feedline.storage.urls import SECRETS
from feedline.system.yamlfile import dump_yaml, read_yaml
from feedline.transforms.settings import Count, Whole

if TYPE_CHECKING:
    from feedline.loader.recipes.recipe import Recipe

FORMAT = 1


class Stage(NamedTuple):
    """A stage ready to run. Validation is one too."""

    keys: StageKeys  #: with every key filled in
    transforms: tuple[Transform, ...]
    crops: tuple["CropGroup", ...] = ()

    @property
    def parts(self) -> list["Stage"]:
        """In training, what gives the model its pictures: the groups of crops, or else itself."""
        return [group.stage for group in self.crops] or [self]

    def size(self, seed: int, step: int) -> Size:
        size = self.keys.size
        assert size is not None
        return size.at(seed, step) if isinstance(size, MultiScale) else size

    @property
    def largest_size(self) -> Size:
        size = self.keys.size
        return (size.max, size.max) if isinstance(size, MultiScale) else self.size(0, 0)


class CropGroup(NamedTuple):
    name: str
    count: int  # type: ignore[assignment]
    stage: Stage  #: has the group's size and transforms


class Resolved(NamedTuple):
    """What a plan comes to, with defaults and inheritance applied."""

    origin: str  #: begins messages about the plan
    folder: Path  #: where the user's modules are looked for
    data: str  #: the task whose recipe makes the batches
    stages: list[Stage]
    validation: Stage

    @property
    def recipe(self) -> "Recipe":
        return recipe_of(self.data, self.folder)


class Plan(TrainingKeys):
    """A typed plan. Make one from keys, as in the file, or with `Plan.load`. It never changes."""

    task: str
    """A built-in task, such as classify, detect or segment, or "module:Task"."""
    seed: Whole = 0
    """Keys the order of the records, their augmentation and the model's first weights."""
    batch_size: Count = 64
    """For all ranks together."""
    train: Annotated[list[SourceKeys], OneOrMore, Field(min_length=1)]
    """The training sources."""
    val: Annotated[list[SourceKeys], OneOrMore] | None = None
    """The validation sources. By default each training source's own validation split."""
    stages: Annotated[list[StageKeys], OneOrMore, Field(min_length=1)]
    """What training goes through, in order."""
    val_size: FixedSize | None = None
    """By default the last stage's size."""
    val_transforms: TransformList | None = None
    """By default the task's."""
    val_window: WindowKeys | None = None
    """For `segment`: validate and predict in overlapping windows."""
    loss: LossKeys | None = None
    """One of the task's losses, such as focal, or "module:function"."""
    metrics: Annotated[list[str], OneOrMore] | None = None
    """Further figures for validation: "module:function", or one of the task's, such as auc."""
    on_error: Literal["replace", "stop"] = "replace"
    """What a training record that cannot be decoded leads to."""
    model: ModelKeys | None = None
    """Needed for training, but not for loading."""
    code: Location | None = None
    """Where "module:name" is looked for. By default the plan's folder."""
    version: Literal[1] = FORMAT  # type: ignore[assignment]
    """The version of the plan's format."""

    _resolved: Resolved = PrivateAttr()

    def __init__(self, /, **keys: Any) -> None:
        self._fill(keys, "plan", Path.cwd())

    # Or pydantic would validate by calling `__init__`, which knows neither file nor folder.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def load(cls, path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Self:
        """Read a plan file. `overrides` are like "optimizer.lr=1e-4" or "stages.0.epochs=3"."""
        file = Path(os.path.expanduser(path))  # noqa: PTH111  (Path's own raises on "~nobody")
        if file.is_dir():
            raise FeedlineError(f"{file} is a folder, not a plan; `feedline init` writes one.")
        keys = read_yaml(file)
        if not isinstance(keys, dict):
            raise FeedlineError(f"{file} is not a plan: it needs `task`, `train` and `stages`.")
        keys = apply_overrides(keys, overrides)
        return cls.__new__(cls)._fill(keys, str(file), file.absolute().parent)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """This plan with other values for the keys in `update`, checked like any plan."""
        keys = {key: getattr(self, key) for key in self.model_fields_set} | dict(update or {})
        done, blank = self._resolved, self.__new__(type(self))
        return blank._fill(copy.deepcopy(keys) if deep else keys, done.origin, done.folder)

    def __getstate__(self) -> dict[Any, Any]:
        """Its URLs have lost their logins and queries, which another process needs too."""
        return super().__getstate__() | {"secrets": SECRETS}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(state)
        for address, secret in state.get("secrets", {}).items():
            SECRETS.setdefault(address, secret)

    @classmethod
    def unknown(cls, key: Any) -> str:
        if home := _home(key):
            return f"`{key}` does not go at the top of a plan; it is {home}"
        return super().unknown(key)

    def _fill(self, keys: dict[str, Any], origin: str, folder: Path) -> Self:
        context = {"origin": origin, "folder": folder}
        validate = partial(self.__pydantic_validator__.validate_python, context=context)
        with at(origin):
            try:
                validate(keys, self_instance=self)
            except UnicodeEncodeError as error:  # as pydantic took in a message that quotes it
                raise FeedlineError(f"{error.object!a} (which is not UTF-8 text).") from None
            except ValidationError as error:
                # A wrong value stops the plan from being checked as a whole, so do that apart.
                mistakes = explain(error)
                try:
                    validate(_names_only(keys))
                except ValidationError as more:
                    if not any(found["loc"] for found in more.errors()):
                        mistakes += explain(more)
                except UnicodeEncodeError:
                    pass
                refuse(mistakes)
        return self

    @model_validator(mode="after")
    def _as_a_whole(self, info: ValidationInfo) -> Self:
        if not hasattr(self, "_resolved"):  # it has, when a plan is a field of another model
            context = info.context or {}
            folder = self.code or context.get("folder", Path.cwd())
            refuse([*self._source_mistakes(), *self._name_mistakes(folder)])
            self._resolved = self._resolve(context.get("origin", "plan"), folder)
        return self

    def _source_mistakes(self) -> Iterator[str]:
        names = [source.title for source in self.train]
        for number, name in enumerate(names):
            if name in names[:number]:
                yield f'train[{number}]: two sources are called "{name}"; give one another `name`.'
        unweighted = [source.title for source in self.train if source.weight is None]
        if 0 < len(unweighted) < len(names):
            yield f"train: give `weight` for all sources or none; {listing(unweighted)} lacks it."
        if not unweighted and not any(source.weight for source in self.train):
            yield "train: some source needs a `weight` above 0."
        for number, source in enumerate(self.val or []):
            for key in ("holdout", "folds", "fold"):
                if getattr(source, key) is not None:
                    yield f"val[{number}]: `{key}` belongs on a training source."

    def _name_mistakes(self, folder: Path) -> list[str]:
        """In the names of sources, stages, the task and transforms, and in the last's settings."""
        mistakes: list[str] = []
        with noting(mistakes):
            inherit(self.stages, [source.title for source in self.train])
        lists = {f"stages[{n}].transforms": stage.transforms for n, stage in enumerate(self.stages)}
        with noting(mistakes):
            with at("task"):
                recipe = recipe_of(self.task, folder)
            for key, entries in (lists | {"val_transforms": self.val_transforms}).items():
                with noting(mistakes):
                    build_transforms(entries or [], recipe, folder, key)
            for number, stage in enumerate(self.stages):
                for name, group in (stage.crops or {}).items():
                    with noting(mistakes):
                        with at(key := f"stages[{number}].crops"):
                            require_crops(recipe)
                        key += f".{name}.transforms"
                        build_crop_transforms(group.transforms or [], recipe, folder, key)
        return mistakes

    def _resolve(self, origin: str, folder: Path) -> Resolved:
        data, recipe = data_name(self.task, folder), recipe_of(self.task, folder)
        defaults = recipe.defaults(self.model.name if self.model else None)

        def ready(keys: StageKeys, key: str) -> Stage:
            groups = []
            for name, group in (keys.crops or {}).items():
                own = {"size": group.size, "transforms": group.transforms, "crops": None}
                built = build_crop_transforms(group.transforms or [], recipe, folder, key)
                stage = Stage(keys.model_copy(update=own), built)
                groups.append(CropGroup(name, group.count, stage))
            built = build_transforms(keys.transforms or [], recipe, folder, key)
            return Stage(keys, built, tuple(groups))

        filled = inherit(
            self.stages,
            [source.title for source in self.train],
            size=defaults.size,
            transforms=defaults.transforms,
            batch_size=self.batch_size,
            val_every=self.val_every,
        )
        refuse(unused_keys(self.stages, filled))
        stages = [ready(keys, f"stages[{number}].transforms") for number, keys in enumerate(filled)]
        size = self.val_size or filled[-1].size
        if isinstance(size, MultiScale):
            usual = defaults.size[0]
            size = (usual if usual in size.sides else size.sides[len(size.sides) // 2],) * 2
        transforms = defaults.val_transforms if self.val_transforms is None else self.val_transforms
        if self.val_window:
            with at("val_window"):
                settings = self.val_window.model_dump()
                windows = recipe.windows(settings, stages[-1].transforms)
            given = self.val_transforms or []  # a run's own plan has its windows among them
            transforms = [*(e for e in given if name_and_settings(e)[0] not in windows), windows]
        with at("val_transforms"):
            transforms = with_chooser(transforms, filled[-1].transforms or [], recipe)
        validation = StageKeys(
            name="val", epochs=1, size=size, transforms=transforms, flags={},
            batch_size=filled[-1].batch_size,
        )  # fmt: skip
        # A loss that reads the crops is worked out on validation's batches too.
        with_crops = ready(validation, "val_transforms")._replace(crops=stages[-1].crops)
        return Resolved(origin, folder, data, stages, with_crops)


def _names_only(keys: Mapping[str, Any]) -> dict[str, Any]:
    """A plan with only those of the `keys` that `_name_mistakes` looks at."""

    def only(given: Any, *names: str, **fixed: Any) -> Any:
        if isinstance(given, list | tuple):
            return [only(entry, *names, **fixed) for entry in given]
        if isinstance(given, Mapping):
            return {name: given[name] for name in names if name in given} | fixed
        return given

    return only(keys, "task", "code", "val_transforms") | {
        "train": only(keys.get("train"), "path", "dataset", "name"),
        "stages": only(keys.get("stages"), "name", "mix", "transforms", "crops", steps=1),
    }


def _home(key: str) -> str | None:
    """Where a key belongs that is often written, or indented, at the top."""
    homes: dict[str, Container[str]] = {
        "an argument of the loader and an option of the command": ("workers", "cache", "device"),
        "a key of a stage, under `stages:`": StageKeys.model_fields,
        "a key of a source, under `train:`": SourceKeys.model_fields,
        "a key under `model:`": ModelKeys.model_fields,
        "a key under `optimizer:`": OptimizerKeys.model_fields,
        "a key under `schedule:`": ScheduleKeys.model_fields,
    }
    found = [home for home, keys in homes.items() if key in keys]
    return ", or ".join(reversed(found)) if len(found) <= 2 else None


def resolved(plan: Plan) -> Resolved:
    return plan._resolved


def resolved_yaml(plan: Plan) -> str:
    """The plan with its defaults written out and its paths absolute, to load from anywhere."""

    def given(keys: Any) -> dict[str, Any]:
        return keys.model_dump(mode="json", exclude_defaults=True, fallback=repr)

    def sources(entries: list[SourceKeys]) -> list[dict[str, Any]]:
        return [{"name": entry.title, **given(entry)} for entry in entries]

    done = resolved(plan)
    keys = {"version": FORMAT, "task": plan.task, "seed": plan.seed, "batch_size": plan.batch_size}
    keys["train"] = sources(plan.train)
    if plan.val is not None:
        keys["val"] = sources(plan.val)
    keys["stages"] = [given(stage.keys) for stage in done.stages]
    keys["val_size"] = list(done.validation.largest_size)
    keys["val_transforms"] = given(done.validation.keys)["transforms"]
    keys |= {key: value for key, value in given(plan).items() if key not in keys}
    keys.pop("val_window", None)  # it is among `val_transforms` now
    return dump_yaml(keys | {"code": str(done.folder)})
