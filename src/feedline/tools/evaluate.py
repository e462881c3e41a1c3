"""Measuring a saved model or a plan's, on its validation data or on other data."""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from feedline.errors import FeedlineError
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.loader import Loader
from feedline.loader.opening.data import Data, open_data, open_for_validation
from feedline.media.deep import Range
from feedline.models.build import build_model
from feedline.models.file import read_model
from feedline.plan.messages import at
from feedline.plan.plan import Plan, resolved
from feedline.plan.source import SourceKeys
from feedline.plan.training import ModelKeys
from feedline.report.run_files import PLAN
from feedline.system.signals import StopRequest
from feedline.system.usercode import is_reference
from feedline.tools.saved_model import model_file, one_range, open_model
from feedline.tools.table import Row, one_pass, require_table, writing_table
from feedline.training.checkpoints.run_folder import is_run
from feedline.training.evaluation import evaluate
from feedline.training.ranks.fetching import Fetcher
from feedline.training.ranks.group import Group
from feedline.training.run import model_keys, plan_model
from feedline.training.setup import make_task, read_timeout, settle_keys, some_targets
from feedline.training.task import Summary, Task

log = logging.getLogger("feedline")


def evaluate_model(
    given: Path | Plan,
    *,
    best: bool = False,
    data: Path | None = None,
    split: str | None = None,
    range: Range | None = None,
    csv: Path | None = None,
    trust_code: bool = False,
    workers: int | None = None,
    device: str | None = None,
) -> dict[str, float]:
    """`given` is a plan, a run's folder or a model file. A file outside any run needs `data`."""
    if (split or range) and not data:
        raise FeedlineError(f"--{'split' if split else 'range'} goes with --data.")
    with at("--data"):
        other = SourceKeys(path=data, split=split, range=range) if data else None
    group = Group(device)
    if isinstance(given, Plan):
        builder, model = _untrained(given, other, group)
    else:
        builder, model = _trained(given.expanduser(), best, other, trust_code, group)
    task = make_task(builder)
    if csv:
        sources = [*builder.plan.train, *(builder.plan.val or ())]
        require_table(task, csv, filter(None, [data, *(each.path for each in sources)]))
    keys, rows = settle_keys(task, builder.plan, {}, None, model), _WithRows(task)
    with (
        Loader(builder, split="val", workers=workers, cache=0, device=group.device) as loader,
        one_pass(model) if csv else contextlib.nullcontext(),
    ):
        fetcher = Fetcher(group, StopRequest(), read_timeout(loader))
        model.to(group.device)
        figures = evaluate(model, rows if csv else task, loader, group, keys, fetcher).figures
    if csv:
        shares = group.gather(rows.by_id)
        group.on_first(lambda: _write_rows(csv, builder, task, shares))
    return figures


def _untrained(
    plan: Plan, other: SourceKeys | None, group: Group
) -> tuple[PlanBatchBuilder, nn.Module]:
    """The plan's model before any training."""
    own = open_data(plan)
    builder = PlanBatchBuilder(plan, _other_data(plan, other, own.classes) if other else own, False)
    keys, model = model_keys(builder), plan_model(builder).model
    if not (keys.pretrained or keys.weights or is_reference(str(keys.name)) or group.rank):
        log.warning("The model has random weights; `pretrained: true` takes the published ones.")
    if not keys.weights:  # or they have brought what the task keeps, such as a regressor's units
        targets = some_targets(PlanBatchBuilder(plan, own, training=True))
        make_task(builder).prepare_model(model, len(own.classes), targets)
    return builder, model


def _trained(
    path: Path, best: bool, other: SourceKeys | None, trust_code: bool, group: Group
) -> tuple[PlanBatchBuilder, nn.Module]:
    if path.is_dir() and not (path / PLAN).is_file():
        raise FeedlineError(f"{path} is not a run's folder: it has no {PLAN}.")
    file = model_file(path, best)
    _, card = read_model(file)
    if card is None or card.model is None:
        raise FeedlineError(f"{file} does not say how its model is built; use Trainer.evaluate.")
    if not (path.is_dir() or is_run(file.parent)):
        if not other:
            raise FeedlineError(f"{file} lies in no run's folder, so name the data with --data.")
        saved = open_model(file, False, trust_code, group.device)
        plan = saved.plan(card.transforms)
        other = other.model_copy(update={"range": one_range(card.ranges, other.range)})
        return PlanBatchBuilder(plan, _other_data(plan, other, card.classes), False), saved.module
    plan = Plan.load(file.with_name(PLAN))
    opened = _other_data(plan, other, card.classes) if other else open_data(plan)
    if opened.classes != card.classes:
        raise FeedlineError(
            f"The data's classes have changed since {file} was trained; use --data."
        )
    builder = PlanBatchBuilder(plan, opened, training=False)
    # Code is run on the word of the plan, never on that of the model file.
    keys = ModelKeys(name=model_keys(builder).name, weights=file.absolute())
    built = build_model(keys, plan.task, len(card.classes), folder=resolved(plan).folder)
    return builder, built.model


def _other_data(plan: Plan, keys: SourceKeys, classes: list[str]) -> Data:
    sources = [*plan.train, *(plan.val or ())]
    sources = [each for each in sources if each.path == keys.path] or plan.train
    with at("--data"):
        range_ = one_range((each.range for each in sources), keys.range)
        data = open_for_validation(plan, keys, classes)
    return replace(data, val=[replace(subset, range=range_) for subset in data.val])


class _WithRows(Task):
    """Measures as `task` does, and keeps the rows of this rank's samples."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self.by_id: dict[str, list[Row]] = {}  #: a video has one for each clip

    def observe(self, model: nn.Module, batch: Any) -> Any:
        for id_, row in zip(batch.ids, self._task.table_rows(model, batch, True), strict=True):
            self.by_id.setdefault(id_, []).append(row)
        return self._task.observe(model, batch)

    def summarise(self, observations: Sequence[Any]) -> Summary:
        return self._task.summarise(observations)


def _write_rows(
    file: Path, builder: PlanBatchBuilder, task: Task, shares: Sequence[dict[str, list[Row]]]
) -> None:
    """`shares` are the ranks'. A record that lacks any of its rows was bad."""
    pieces = builder.recipe.pieces(resolved(builder.plan).validation.transforms)
    with writing_table(file, ("id", "file")) as add:
        for subset in builder.data.val:
            for index in range(len(subset)):
                id_ = subset.id(index)
                row: Row = {"id": id_, "file": subset.file(index)}
                rows = [each for share in shares for each in share.get(id_, ())]
                if len(rows) >= (1 if callable(pieces) else pieces):
                    row |= rows[0] if pieces == 1 else task.join_rows(rows)
                add(row)
