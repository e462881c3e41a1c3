"""From a model file alone to a network, and the validation pipeline that feeds it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from feedline.errors import FeedlineError, listing
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.loader import Loader
from feedline.loader.opening.data import Data
from feedline.loader.recipes.recipe import Recipe
from feedline.media.deep import Range
from feedline.models.build import began_pretrained, build_model
from feedline.models.file import Card, read_model
from feedline.models.layout import needs_contiguous
from feedline.plan.messages import at
from feedline.plan.plan import Plan, resolved
from feedline.plan.source import SourceKeys
from feedline.plan.tasks import TASKS, data_name, recipe_of
from feedline.plan.training import ModelKeys
from feedline.plan.transform_list import name_and_settings
from feedline.report.run_files import BEST, LAST, PLAN
from feedline.sources.subset import SourceSubset
from feedline.system.usercode import is_reference
from feedline.system.yamlfile import read_yaml
from feedline.training.task import Task, new_task

BATCH_BYTES = 5_000_000  # of pixels; bounds the memory of a forward pass at any size


class SavedModel(NamedTuple):
    file: Path
    card: Card
    module: nn.Module  #: in evaluation mode, on `device`
    device: torch.device
    code: Path  #: where the user's modules are looked for

    @property
    def data(self) -> str:
        """The task whose batches it takes."""
        return data_name(str(self.card.task), self.code)

    @property
    def recipe(self) -> Recipe:
        return recipe_of(self.data, self.code)

    def task(self, threshold: float | None = None) -> Task:
        task = new_task(str(self.card.task), self.code)
        task.classes, task.val_transforms = self.card.classes, self.card.transforms
        if threshold is not None:
            if not hasattr(task, "threshold"):
                raise FeedlineError(
                    f"`threshold` is for detectors and multi-label models; {self.file} is neither."
                )
            task.threshold = threshold
        return task

    @torch.no_grad()
    def predict(self, task: Task, batch: Any) -> list[dict[str, Any]]:
        return task.predict(self.module, batch)

    def plan(self, transforms: list[Any]) -> Plan:
        return _plan(self.card, self.code, transforms)

    def loader(self, subset: SourceSubset, workers: int | None, transforms: list[Any]) -> Loader:
        """Every record of `subset` in order, as validation would serve it."""
        builder = PlanBatchBuilder(
            self.plan(transforms), Data(self.card.classes, val=[subset]), False
        )
        return Loader(
            builder, split="val", workers=workers, cache=0, device=self.device, rank=0, world_size=1
        )


def one_range(trained: Iterable[Range | None], given: Any) -> Range | None:
    """For other data's deep pixels: the `range` that was `given`, or else that of training."""
    if given is not None:
        with at("range"):
            return SourceKeys(path=Path("unused"), range=given).range
    ranges = list(dict.fromkeys(trained))
    if len(ranges) > 1:
        words = ("none" if each is None else f"[{each[0]:g}, {each[1]:g}]" for each in ranges)
        raise FeedlineError(
            f"The model's sources differ in the `range` of their deep pixels: {listing(words)}. "
            "Say which these pictures have with --range LOW HIGH, or range=(low, high) in Python."
        )
    return ranges[0] if ranges else None


def model_file(path: Path, best: bool) -> Path:
    """`path` is a model file, or a run's folder."""
    file = path.expanduser()
    if file.is_dir():
        return file / (BEST if best else LAST)
    if best and file.exists():
        raise FeedlineError(f"`best` chooses within a run's folder, but {file} is a file.")
    return file


def open_model(path: Path, best: bool, trust_code: bool, device: torch.device) -> SavedModel:
    file = model_file(path, best)
    weights, card = read_model(file)
    if card is None or None in (card.task, card.model, card.size):
        raise FeedlineError(
            f"{file} does not say how its model is built and fed; only the model files of a plan "
            "do. Build the model yourself, and load it with safetensors.torch.load_file."
        )
    with at(str(file)):
        if (references := _references(card)) and not trust_code:
            raise FeedlineError(
                f"it would run the code {listing(references)}. If you trust the file, add "
                "--trust-code, or trust_code=True in Python."
            )
        code = _code_folder(file) if references else file.absolute().parent
        task = _plan(card, code, card.transforms).task
        with torch.random.fork_rng([]):
            pretrained = began_pretrained(file, card)
            keys = ModelKeys(name=card.model, args=card.build_args, pretrained=pretrained)
            module = build_model(keys, task, len(card.classes), folder=code, download=False).model
        try:
            module.load_state_dict(weights)
        except RuntimeError as error:
            reason = str(error).splitlines()[1].strip()[:200]
            raise FeedlineError(f"its weights no longer fit {card.model}. {reason}") from error
    if not hasattr(module, "mean"):  # timm's own values may change with its version
        vars(module).update(mean=tuple(card.mean), std=tuple(card.std))
    if needs_contiguous(module, device):  # the user may train it further
        module.to(memory_format=torch.contiguous_format)
    return SavedModel(file, card, module.to(device).eval(), device, code)


def _references(card: Card) -> list[str]:
    """The user's code that the card names."""
    names = [card.task, card.model, *(name_and_settings(each)[0] for each in card.transforms)]
    return [f'"{name}"' for name in names if is_reference(str(name)) and name not in TASKS.values()]


def _code_folder(file: Path) -> Path:
    """Where the run's plan found its code, or else beside the model file."""
    plan = file.with_name(PLAN)
    keys = read_yaml(plan) if plan.is_file() else None
    code = keys.get("code") if isinstance(keys, dict) else None
    return Path(code) if code and Path(code).is_dir() else file.absolute().parent


def _plan(card: Card, code: Path, transforms: list[Any]) -> Plan:
    """A plan of which only the validation is ever used."""
    keys: dict[str, Any] = {
        "task": card.task,
        "train": {"path": code, "name": "unused"},
        "code": code,
    }
    keys |= {"stages": {"epochs": 1}, "val_size": card.size, "val_transforms": transforms}
    done = resolved(Plan(**keys))
    height, width = done.validation.largest_size
    sample_bytes = done.recipe.sample_bytes((height, width), done.validation.transforms)
    return Plan(**keys, batch_size=min(max(1, BATCH_BYTES // sample_bytes), 64))
