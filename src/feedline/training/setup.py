"""Choosing a trainer's task, and settling its keys from arguments, plan and defaults."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter
from torch import nn
from torch.optim import Optimizer

from feedline.errors import BadRecordError, FeedlineError, suggest
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.loader import Loader, builder_of, timeout_of
from feedline.loader.recipes.images import ImageRecipe
from feedline.loader.recipes.recipe import Sample
from feedline.models.provider import defaults_of
from feedline.order.hashing import key_of
from feedline.plan.messages import at
from feedline.plan.plan import Plan, resolved
from feedline.plan.training import TrainingKeys
from feedline.system.seeding import own_generators
from feedline.training.choosing import chosen_loss, chosen_metrics
from feedline.training.task import Criterion, Task, new_task

PAIRS = "feedline.tasks.classify:Pairs"  #: the task for data that comes from no plan
SAMPLED_RECORDS = 1000  #: whose targets `Task.prepare_model` may look at
# What survives of a task's default when the plan names another optimizer or schedule.
_KEPT = {"optimizer": ("decay_biases", "lr_scale", "layer_decay"), "schedule": ()}


def plan_builder(data: object) -> PlanBatchBuilder | None:
    builder = builder_of(data) if isinstance(data, Loader) else None
    return builder if isinstance(builder, PlanBatchBuilder) else None


def read_timeout(*data: object) -> float | None:
    """The seconds that the feedline loaders among `data` give one file."""
    return max((timeout_of(each) for each in data if isinstance(each, Loader)), default=None)


def validation_digest(val: object) -> str | None:
    """What stays the same when a plan's validation data moves, and changes with its records."""
    if (builder := plan_builder(val)) is None:
        return None
    digests = (
        " ".join([str(len(subset)), *subset.digests.values()]) for subset in builder.data.val
    )
    return f"{key_of(*sorted(digests)):016x}"


def make_task(
    builder: PlanBatchBuilder | None,
    given: Task | None = None,
    loss: Criterion | None = None,
    monitor: str | None = None,
) -> Task:
    if given is not None and not isinstance(given, Task):
        raise FeedlineError("`task` must be an instance of a subclass of feedline.Task.")
    if given and loss is not None:
        raise FeedlineError("A `task` brings its own loss, so leave `loss` out.")
    task = given or (
        new_task(builder.plan.task, resolved(builder.plan).folder) if builder else new_task(PAIRS)
    )
    if loss is not None:
        task.use_loss(loss)
    if builder is None:
        task.use_metrics(chosen_metrics(task, (), monitor, None))
        return task
    plan, done = builder.plan, resolved(builder.plan)
    if plan.loss and loss is None:
        with at(f"{done.origin}: loss"):
            task.use_loss(chosen_loss(plan.loss, done.folder))
    with at(f"{done.origin}: metrics"):
        monitor = monitor or plan.monitor
        task.use_metrics(chosen_metrics(task, plan.metrics or (), monitor, done.folder))
    task.classes = builder.classes
    labels = [subset.labels for subset in builder.data.train]
    if labels and all(each is not None for each in labels):
        task.class_counts = np.bincount(np.hstack(labels), minlength=len(builder.classes)).tolist()  # type: ignore[arg-type]
    for number, stage in enumerate(builder.plan.stages):
        with at(f"{done.origin}: stages[{number}].flags"):
            _check_flags(task, stage.flags or {})
    return task


def some_targets(builder: PlanBatchBuilder) -> Iterator[dict[str, Any]]:
    """Those of training records spread evenly over all sources, the same on every rank."""
    if not isinstance(builder.recipe, ImageRecipe):
        return
    stride = -(-sum(map(len, builder.data.train)) // SAMPLED_RECORDS)
    for subset in builder.data.train:
        for index in range(0, len(subset), stride):
            try:
                with own_generators():
                    record = subset.draw(index, key_of("targets", index))
                targets = builder.recipe.targets_of(Sample(record, subset, index, True)).values()
            except BadRecordError:
                continue
            yield {key: value for each in targets for key, value in each.values().items()}


def _check_flags(task: Task, flags: Mapping[str, Any]) -> None:
    """A misspelt flag would be a switch that never fires."""
    if task.flags is None:
        return
    for name, value in flags.items():
        if name not in task.flags:
            raise FeedlineError(
                f'the task has no flag "{name}"; {suggest(name, task.flags, "flags")}'
            )
        with at(name):
            TypeAdapter(task.flags[name]).validate_python(value, strict=True)


def settle_keys(
    task: Task,
    plan: Plan | None,
    arguments: dict[str, Any],
    lr: float | None,
    model: nn.Module | None = None,
) -> TrainingKeys:
    """The trainer's `arguments` come first, then the plan, the model's defaults and the task's."""
    if isinstance(arguments.get("optimizer"), Optimizer):
        if lr is not None:
            raise FeedlineError("A torch optimizer has its own rate, so leave `lr` out.")
        arguments = {**arguments, "optimizer": None}
    layers: list[Mapping[str, Any]] = [
        {key: value for key, value in arguments.items() if value is not None}
    ]
    if plan:
        defaults = task.defaults(plan.model.name if plan.model else None, plan.batch_size)
        layers[:0] = [
            {key: value for key, value in defaults.items() if key != "model"},
            {} if model is None else defaults_of(model),
            _given(plan),
        ]
    if lr is not None:
        layers.append({"optimizer": {"lr": lr}})
    keys: dict[str, Any] = {}
    with at("Trainer"):
        for layer in layers:
            for key, value in _given(TrainingKeys.model_validate(layer)).items():
                keys[key] = _merged(key, keys.get(key, {}), value) if key in _KEPT else value
        return TrainingKeys.model_validate(keys)


def require_validation(keys: TrainingKeys) -> None:
    """For a trainer without validation data: refuse the keys that need some."""
    if keys.early_stop or (keys.schedule and keys.schedule.name == "plateau"):
        needs = "`early_stop`" if keys.early_stop else "The plateau schedule"
        raise FeedlineError(f"{needs} needs validation data: give `val`, or a `holdout`.")


def _given(keys: BaseModel) -> dict[str, Any]:
    return keys.model_dump(
        include=set(TrainingKeys.model_fields), exclude_unset=True, exclude_none=True
    )


def _merged(key: str, under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    if over.get("name", under.get("name")) != under.get("name", over.get("name")):
        under = {name: value for name, value in under.items() if name in _KEPT[key]}
    if over.keys() & {"warmup_epochs", "warmup_steps"}:
        under = {
            name: value
            for name, value in under.items()
            if name not in ("warmup_epochs", "warmup_steps")
        }
    both = {name: under.get(name, {}) | over.get(name, {}) for name in ("args", "lr_scale")}
    return under | over | {name: value for name, value in both.items() if value}
