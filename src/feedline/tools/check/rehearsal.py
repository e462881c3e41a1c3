"""What a plan will do with its data, and whether a run of it would get going."""

import contextlib
from typing import Any

import torch
from torch import nn

from feedline.errors import FeedlineError, first_line
from feedline.loader.building.builder import LocalBuffer
from feedline.loader.building.plan_builder import PlanBatchBuilder
from feedline.loader.loader import Loader
from feedline.loader.recipes.batch import Batch
from feedline.order.stream import TrainingStream
from feedline.plan.messages import at
from feedline.plan.plan import resolved
from feedline.tools.check.findings import Report
from feedline.training.checkpoints.best import require_measured
from feedline.training.choosing import chosen_metrics
from feedline.training.parameters import PartsError
from feedline.training.run import plan_model
from feedline.training.setup import make_task
from feedline.training.task import Task
from feedline.training.trainer import Trainer

MISTAKES = "mistakes in the plan"


def stage_table(builder: PlanBatchBuilder) -> list[dict[str, Any]]:
    """Per stage and source: its share of the samples, and how often each record is served."""
    stream = builder.stream
    assert isinstance(stream, TrainingStream)
    rows = []
    for keys, span, mix in zip(builder.stages, stream.timeline.spans, stream.mixes, strict=True):
        served = mix.counts((span.steps or 0) * span.batch_size)
        sources = {
            source.name: {"share": float(share / sum(mix.shares)), "passes": count / source.length}
            for source, share, count in zip(builder.sources, mix.shares, served, strict=True)
        }
        rows.append(
            {
                "name": keys.name,
                "first_step": span.first_step,
                "steps": span.steps,
                "epochs": span.epochs,
                "batch_size": span.batch_size,
                "size": keys.model_dump(mode="json", include={"size"})["size"],
                "sources": sources,
            }
        )
    return rows


def rehearse(builder: PlanBatchBuilder, report: Report) -> None:
    """Build what a run builds, without downloads, and take each stage's loss of two samples."""
    origin = resolved(builder.plan).origin
    model = task = None
    with report.catching(MISTAKES):
        task = make_task(builder)
    with report.catching(MISTAKES):
        model = plan_model(builder, download=False).model
    if task is None:
        return
    with report.catching(MISTAKES), at(origin):
        val = (
            Loader(PlanBatchBuilder(builder.plan, builder.data, False), split="val")
            if builder.data.val
            else None
        )
        if model is not None:
            Trainer(model, Loader(builder), val, device="cpu", compile=False)
        else:  # a stand-in, so that a wrong model does not hide a wrong optimizer
            with contextlib.suppress(PartsError):
                Trainer(nn.Linear(1, 1), Loader(builder), val, device="cpu", compile=False)
    with report.catching(MISTAKES), at(origin):
        _check_monitor(builder, task)
    for number, span in enumerate(builder.stream.timeline.spans):
        with report.catching(MISTAKES), at(f"{origin}: stages[{number}]"), torch.no_grad():
            draws = builder.stream.draws(span.first_step)[:2]
            batch = builder.make(span.first_step, draws, LocalBuffer()).batch
            if model is not None:
                _take_loss(task, model, batch)


def figures_of(task: Task) -> list[str] | None:
    """What validation can measure, besides the loss's terms, if the task's own class says."""
    if (names := vars(type(task)).get("figure_names")) is None:
        return None
    by_class = [name + each for name in names if name.endswith("/") for each in task.classes]
    return ["loss", *(name for name in names if not name.endswith("/")), "samples", *by_class]


def _check_monitor(builder: PlanBatchBuilder, task: Task) -> None:
    monitor, figures = builder.plan.monitor, figures_of(task)
    if not monitor or figures is None:
        return
    figures += chosen_metrics(task, builder.plan.metrics or (), None, resolved(builder.plan).folder)
    if (figure := monitor.rpartition("/")[2]).startswith("loss_"):  # the model names its terms
        figures.append(figure)
    sources = builder.data.val if len(builder.data.val) > 1 else []
    require_measured(monitor, figures + [f"{s.name}/{name}" for s in sources for name in figures])


def _take_loss(task: Task, model: nn.Module, batch: Batch) -> None:
    try:
        task.loss(model, batch)
    except FeedlineError:
        raise
    except (RuntimeError, ValueError, AssertionError) as error:  # how layers refuse a shape
        reason = first_line(error)
        raise FeedlineError(
            f"the model cannot take images of {list(batch.images.shape)} "
            f"({type(error).__name__}: {reason}); change `size`, or the model."
        ) from error
