"""Training a plan into a run's folder, and evaluating what is there."""

import contextlib
import logging
import os
from functools import partial
from pathlib import Path

import torch

from feedline.errors import FeedlineError
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.loader import Loader, builder_of
from feedline.loader.opening.log import leak_message
from feedline.models.build import Built, build_model
from feedline.order.hashing import key_of
from feedline.plan.messages import at
from feedline.plan.plan import Plan, resolved
from feedline.plan.stage import MultiScale
from feedline.plan.training import ModelKeys
from feedline.system.machine import keep_freed_memory
from feedline.system.terminal import showing_the_log
from feedline.system.usercode import is_reference
from feedline.training.checkpoints.run_folder import checkpoint_files
from feedline.training.logs.training_log import Callback
from feedline.training.ranks.group import Group
from feedline.training.setup import make_task
from feedline.training.task import new_task
from feedline.training.trainer import Trainer

log = logging.getLogger("feedline")


def train(
    plan: Plan | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    cache: str | int | None = None,
    disk_cache: str | int | None = None,
    device: str | torch.device | None = None,
    callback: Callback | None = None,
    overwrite: bool = False,
    timeout: float = 600,
) -> dict[str, float]:
    """Train the plan's model, or resume the run in `out`. Gives the last validation's figures.

    `overwrite` deletes that run instead. `workers`, both caches and `timeout` are the loader's.
    """
    plan = plan if isinstance(plan, Plan) else Plan.load(plan)
    folder = None if out is None else Path(out).expanduser()
    if overwrite and folder:
        _require_weights_elsewhere(plan, folder)
    with showing_the_log(), contextlib.ExitStack() as stack:
        group = Group(device)
        stack.enter_context(group.in_step())
        load = partial(
            Loader,
            workers=workers,
            cache=cache,
            disk_cache=disk_cache,
            device=group.device,
            timeout=timeout,
        )
        loader = stack.enter_context(load(plan))
        builder = builder_of(loader)
        assert isinstance(builder, PlanBatchBuilder)
        val = None
        if builder.data.val:
            val = stack.enter_context(
                load(PlanBatchBuilder(plan, builder.data, training=False), split="val")
            )
        resuming = folder and not overwrite and checkpoint_files(folder)
        model = plan_model(builder, download=not resuming).model
        if group.device.type == "cuda":
            torch.backends.cudnn.benchmark = True
        elif group.device.type == "cpu":
            keep_freed_memory(2**31 - 1)  # each step frees its activations, and needs them again
        trainer = Trainer(
            model, loader, val, out=out, overwrite=overwrite, device=group.device, callback=callback
        )
        try:
            figures = trainer.fit()
        except Exception:
            if overwrite and folder and group.rank == 0 and checkpoint_files(folder):
                log.warning("To go on from this run's last checkpoint, leave out --overwrite.")
            raise
        if group.rank == 0 and (leak := leak_message(builder.data)):  # again, where people look
            log.warning("%s", leak)
        return figures


def _require_weights_elsewhere(plan: Plan, folder: Path) -> None:
    weights = plan.model and plan.model.weights
    if weights and weights.resolve().parent in (folder.resolve(), folder.resolve() / "checkpoints"):
        raise FeedlineError(
            f"--overwrite would delete {weights}, which the model starts from. Copy it elsewhere "
            "first, or choose another folder."
        )


def plan_model(builder: PlanBatchBuilder, download: bool = True) -> Built:
    """The plan's model, with first weights that depend on its seed alone."""
    plan, done = builder.plan, resolved(builder.plan)
    with at(f"{done.origin}: model"):
        keys = model_keys(builder)
        settled = new_task(plan.task, done.folder).model_args(builder.recipe)
        if not is_reference(keys.name or ""):  # it may be a model of the task that `data` names
            settled = new_task(done.data, done.folder).model_args(builder.recipe) | settled
        keys = keys.model_copy(update={"args": settled | keys.args})
        stages = [part for stage in done.stages for part in stage.parts]
        sizes = [stage.largest_size for stage in (*stages, done.validation)]
        ranges = (stage.keys.size for stage in stages)
        sizes += [(size.min, size.min) for size in ranges if isinstance(size, MultiScale)]
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(key_of("model", plan.seed))
            return build_model(keys, plan.task, builder.classes, sizes, done.folder, download)


def model_keys(builder: PlanBatchBuilder) -> ModelKeys:
    keys = builder.plan.model or make_task(builder).defaults(None, builder.plan.batch_size).get(
        "model"
    )
    if keys is None:
        raise FeedlineError("this task has no default model, so name one.")
    return ModelKeys.model_validate(keys)
