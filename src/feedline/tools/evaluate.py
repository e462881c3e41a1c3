"""Measuring a saved model, on its run's validation data or on other data."""

from pathlib import Path

from feedline.errors import FeedlineError
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.loader import Loader
from feedline.loader.opening.data import open_data, open_for_validation
from feedline.models.build import build_model
from feedline.models.file import read_model
from feedline.plan.messages import at
from feedline.plan.plan import Plan, resolved
from feedline.plan.source import SourceKeys
from feedline.plan.training import ModelKeys
from feedline.report.run_files import PLAN
from feedline.system.signals import StopRequest
from feedline.tools.saved_model import model_file, open_model
from feedline.training.checkpoints.run_folder import is_run
from feedline.training.evaluation import evaluate
from feedline.training.ranks.fetching import Fetcher
from feedline.training.ranks.group import Group
from feedline.training.run import model_keys
from feedline.training.setup import make_task, read_timeout, settle_keys


def evaluate_model(
    path: Path,
    *,
    best: bool = False,
    data: Path | None = None,
    split: str | None = None,
    trust_code: bool = False,
    workers: int | None = None,
    device: str | None = None,
) -> dict[str, float]:
    """`path` is a run's folder or a model file. One that lies outside any run needs `data`."""
    path = path.expanduser()
    if path.is_dir() and not (path / PLAN).is_file():
        raise FeedlineError(f"{path} is not a run's folder: it has no {PLAN}.")
    if split and not data:
        raise FeedlineError("--split goes with --data.")
    file, group = model_file(path, best), Group(device)
    _, card = read_model(file)
    if card is None or card.model is None:
        raise FeedlineError(f"{file} does not say how its model is built; use Trainer.evaluate.")
    if path.is_dir() or is_run(file.parent):
        plan, saved = Plan.load(file.with_name(PLAN)), None
    elif data:
        saved = open_model(file, False, trust_code, group.device)
        plan = saved.plan(card.transforms)
    else:
        raise FeedlineError(f"{file} lies in no run's folder, so name the data with --data.")
    if data:
        with at("--data"):
            opened = open_for_validation(plan, SourceKeys(path=data, split=split), card.classes)
    elif (opened := open_data(plan)).classes != card.classes:
        raise FeedlineError(
            f"The data's classes have changed since {file} was trained; use --data."
        )
    builder, done = PlanBatchBuilder(plan, opened, training=False), resolved(plan)
    if saved:
        model = saved.module
    else:  # code is run on the word of the plan, never on that of the model file
        keys = ModelKeys(name=model_keys(builder).name, weights=file.absolute())
        model = build_model(keys, plan.task, len(card.classes), folder=done.folder).model
    task = make_task(builder)
    with Loader(builder, split="val", workers=workers, cache=0, device=group.device) as loader:
        settled = settle_keys(task, plan, {}, None)
        fetcher = Fetcher(group, StopRequest(), read_timeout(loader))
        return evaluate(model.to(group.device), task, loader, group, settled, fetcher).figures
