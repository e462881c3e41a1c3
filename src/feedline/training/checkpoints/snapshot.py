"""The part of a checkpoint that holds the model and the optimizer."""

from typing import Any

import torch
from torch import nn

from feedline.errors import FeedlineError, listing
from feedline.training.optimizers import adopt_stored_groups, fill_momentum, match_layouts
from feedline.training.ranks.group import Group, assign, batch_norm_statistics
from feedline.training.step import TrainStep


def take_snapshot(train_step: TrainStep, group: Group) -> dict[str, Any]:
    """All ranks must call this together."""
    return {
        "model": _model_state(train_step.model, group),
        "average": _model_state(train_step.average.model, group) if train_step.average else None,
        "optimizer": _optimizer_state(train_step),
        "scaler": train_step.scaler.state_dict(),
        "updates": train_step.updates,
    }


def restore_snapshot(train_step: TrainStep, snapshot: dict[str, Any], group: Group) -> None:
    """The optimizer gets its moments back, but keeps its present settings."""
    saved, own = snapshot["model"]["weights"], train_step.model.state_dict()
    shapes = [
        {name: getattr(t, "shape", None) for name, t in each.items()} for each in (saved, own)
    ]
    if differing := [
        name for name in {**saved, **own} if shapes[0].get(name, 0) != shapes[1].get(name, 0)
    ]:
        raise FeedlineError(f"The model is another one: it differs in {listing(differing, 3)}.")
    before = snapshot["optimizer"]
    adopt_stored_groups(train_step.optimizer, [len(numbers) for numbers in before["groups"]])
    now = _optimizer_state(train_step)
    if before["name"] != now["name"]:
        raise FeedlineError(f"The optimizer changed from {before['name']} to {now['name']}.")
    if any(before[key] != now[key] for key in ("groups", "order") if key in before):
        raise FeedlineError(
            "The optimizer's groups changed, as they do with `decay_biases`, `lr_scale` and "
            "`layer_decay`."
        )
    _restore_model(train_step.model, snapshot["model"], group)
    if train_step.average:
        _restore_model(train_step.average.model, snapshot["average"] or snapshot["model"], group)
    train_step.optimizer.load_state_dict(
        {**train_step.optimizer.state_dict(), "state": before["state"]}
    )
    match_layouts(train_step.optimizer)  # the run may come from a device with another layout
    fill_momentum(train_step.optimizer)
    if snapshot["scaler"]:
        train_step.scaler.load_state_dict(snapshot["scaler"])
    train_step.updates = snapshot["updates"]


def is_finite(model: nn.Module) -> bool:
    sums = [parameter.detach().sum(dtype=torch.float32) for parameter in model.parameters()]
    return bool(torch.stack(sums).isfinite().all())


def _optimizer_state(train_step: TrainStep) -> dict[str, Any]:
    """Moments are numbered through the groups, so `order` says whose each one is."""
    optimizer = train_step.optimizer
    places = {parameter: at for at, parameter in enumerate(train_step.model.parameters())}
    order = [places.get(each) for group in optimizer.param_groups for each in group["params"]]
    saved = optimizer.state_dict()
    groups = [group["params"] for group in saved["param_groups"]]
    return {
        "name": type(optimizer).__name__,
        "groups": groups,
        "order": order,
        "state": saved["state"],
    }


def _model_state(model: nn.Module, group: Group) -> dict[str, Any]:
    statistics = batch_norm_statistics(model) if group.size > 1 else []
    by_rank = torch.stack(group.gather(torch.cat(statistics).cpu())) if statistics else None
    return {"weights": model.state_dict(), "statistics": by_rank}


def _restore_model(model: nn.Module, state: dict[str, Any], group: Group) -> None:
    """Each rank gets its own batch-norm statistics back; on another number of ranks, their mean."""
    model.load_state_dict(state["weights"])
    if (by_rank := state["statistics"]) is not None:
        own = by_rank[group.rank] if len(by_rank) == group.size else by_rank.mean(0)
        assign(batch_norm_statistics(model), own)
