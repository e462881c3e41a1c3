"""From the names under a plan's `loss` and `metrics` to what a task takes."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from feedline.errors import FeedlineError, suggest
from feedline.plan.training import LossKeys
from feedline.report.history import NOT_FIGURES
from feedline.system.usercode import is_reference, require_callable, resolve
from feedline.training.task import Criterion, Metric, Task


def chosen_loss(keys: LossKeys, folder: Path) -> Criterion | Mapping[str, Any]:
    """A class of the user's is made with the settings, and a function is called with them."""
    if keys.name is None or not is_reference(keys.name):
        return {"name": keys.name, **keys.args}
    found = resolve(keys.name, folder)
    if isinstance(found, type):
        require_callable(found, keys.name, "with these settings", **keys.args)
        return found(**keys.args)
    require_callable(found, keys.name, "as f(outputs, targets, **settings)", 0, 0, **keys.args)
    return partial(found, **keys.args) if keys.args else found


def chosen_metrics(
    task: Task, entries: Sequence[str], monitor: str | None, folder: Path | None
) -> dict[str, Metric | None]:
    """By their figures' names. To monitor one of the task's own is to ask for it."""
    own = [name for name in task.figure_names or () if not name.endswith("/")]
    metrics: dict[str, Metric | None] = {}
    for entry in entries:
        if not is_reference(entry):
            if entry not in own:
                raise FeedlineError(
                    f'the task has no figure "{entry}"; {suggest(entry, own, "figures")} Give one '
                    'of your own as "module:function".'
                )
            metrics[entry] = None
            continue
        name = entry.partition(":")[2].rpartition(".")[2]
        if name in (*own, *metrics, *NOT_FIGURES, "loss") or name.startswith("loss_"):
            raise FeedlineError(f'"{entry}": another figure is called {name}; rename the function.')
        metrics[name] = resolve(entry, folder)
        require_callable(metrics[name], entry, "as f(scores, truth)", 0, 0)
    if monitor and (figure := monitor.rpartition("/")[2]) in own:
        metrics[figure] = None
    return metrics
