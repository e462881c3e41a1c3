"""Training a plan into a run's folder, and evaluating what is there."""

import contextlib
import logging
import os
from pathlib import Path

import torch

from feedline.errors import FeedlineError
from feedline.loader.data import open_data, open_for_validation
from feedline.loader.loader import Loader, feed_of
from feedline.loader.opening import leak_message
from feedline.loader.plan_feed import PlanFeed
from feedline.loader.transfer import find_device
from feedline.models.build import Built, build_model
from feedline.models.file import read_model
from feedline.order.hashing import key_of
from feedline.plan.messages import at
from feedline.plan.plan import Plan, resolved
from feedline.plan.source import SourceKeys
from feedline.plan.stage import MultiScale
from feedline.plan.training import ModelKeys
from feedline.report.run_files import BEST, LAST, PLAN
from feedline.system.machine import keep_freed_memory
from feedline.system.terminal import showing_the_log
from feedline.system.usercode import is_reference
from feedline.train.evaluation import evaluate
from feedline.train.group import Group
from feedline.train.journal import Callback
from feedline.train.run_folder import checkpoint_files
from feedline.train.setup import make_task, settle_keys
from feedline.train.trainer import Trainer

log = logging.getLogger("feedline")


def train(
    plan: Plan | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    cache: str | int | None = None,
    device: str | torch.device | None = None,
    callback: Callback | None = None,
) -> dict[str, float]:
    """Train the plan's model, or resume the run in `out`. Gives the last validation's figures."""
    plan = plan if isinstance(plan, Plan) else Plan.load(plan)
    group = Group(find_device(device))
    with showing_the_log(), contextlib.ExitStack() as stack:
        loader = stack.enter_context(
            Loader(plan, workers=workers, cache=cache, device=group.device)
        )
        feed = feed_of(loader)
        assert isinstance(feed, PlanFeed)
        val = None
        if feed.data.val:
            val_feed = PlanFeed(plan, feed.data, training=False)
            val = Loader(val_feed, split="val", workers=workers, cache=cache, device=group.device)
            stack.enter_context(val)
        resuming = out is not None and checkpoint_files(Path(out).expanduser())
        model = plan_model(feed, download=not resuming).model
        if group.device.type == "cuda":
            torch.backends.cudnn.benchmark = True
        elif group.device.type == "cpu":
            keep_freed_memory(2**31 - 1)  # each step frees its activations, and needs them again
        trainer = Trainer(model, loader, val, out=out, device=group.device, callback=callback)
        figures = trainer.fit()
        if group.rank == 0 and (leak := leak_message(feed.data)):  # again, where people look
            log.warning("%s", leak)
        return figures


def plan_model(feed: PlanFeed, download: bool = True) -> Built:
    """The plan's model, with first weights that depend on its seed alone."""
    plan, done = feed.plan, resolved(feed.plan)
    with at(f"{done.origin}: model"):
        keys = _model_keys(feed)
        if not download and not is_reference(keys.name or ""):
            keys = keys.model_copy(update={"pretrained": False})
        sizes = [stage.largest_size for stage in (*done.stages, done.validation)]
        ranges = (stage.keys.size for stage in done.stages)
        sizes += [(size.min, size.min) for size in ranges if isinstance(size, MultiScale)]
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(key_of("model", plan.seed))
            return build_model(keys, done.data, len(feed.classes), sizes, done.folder)


def _model_keys(feed: PlanFeed) -> ModelKeys:
    keys = feed.plan.model or make_task(feed).defaults(None, feed.plan.batch_size).get("model")
    if keys is None:
        raise FeedlineError("this task has no default model, so name one.")
    return ModelKeys.model_validate(keys)


def evaluate_run(
    run: Path,
    *,
    best: bool = False,
    data: Path | None = None,
    split: str | None = None,
    workers: int | None = None,
    device: str | None = None,
) -> dict[str, float]:
    """The figures of the run's last or best model, on its validation data or on `data`."""
    if not (run / PLAN).is_file():
        raise FeedlineError(f"{run} is not a run's folder: it has no {PLAN}.")
    if split and not data:
        raise FeedlineError("--split goes with --data.")
    plan, file = Plan.load(run / PLAN), run / (BEST if best else LAST)
    _, card = read_model(file)
    if card is None or card.model is None:
        raise FeedlineError(f"{file} does not say how its model is built; use Trainer.evaluate.")
    done, group = resolved(plan), Group(find_device(device))
    if data:
        with at("--data"):
            opened = open_for_validation(plan, SourceKeys(path=data, split=split), card.classes)
    elif (opened := open_data(plan)).classes != card.classes:
        raise FeedlineError(
            f"The data's classes have changed since {file} was trained; use --data."
        )
    feed = PlanFeed(plan, opened, training=False)
    # Code is run on the word of the plan, never on that of the model file.
    keys = ModelKeys(name=_model_keys(feed).name, weights=file.absolute())
    model = build_model(keys, done.data, len(card.classes), folder=done.folder).model
    task = make_task(feed)
    with Loader(feed, split="val", workers=workers, cache=0, device=group.device) as loader:
        settled = settle_keys(task, plan, {}, None)
        summary = evaluate(model.to(group.device), task, loader, group, settled)
    assert summary is not None
    return summary.figures
