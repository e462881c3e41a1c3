"""Tasks whose figures need more than sums, and that get them and the loss in one forward pass."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from feedline.training.task import Criterion, Summary, Sums, Task, as_floats, loss_figures, means

MISTAKES = 24  #: the worst so many are kept for the report


class ScoredTask(Task):
    """A subclass's own `loss` and `metrics` count in validation, beside the task's figures."""

    _criterion: Criterion | None = None  #: the user's, in a task that takes one

    def __init_subclass__(cls) -> None:
        """The parent's `shared_count` says nothing of a new loss, whose gradient it could skew."""
        names = {"loss", "_look", "shared_count"}
        if next(found for c in cls.__mro__ if (found := vars(c).keys() & names)) == {"loss"}:
            cls.shared_count = False

    def _look(self, model: nn.Module, batch: Any) -> tuple[Sums, Any]:
        """The task's loss, unless `_score` gives that too, and what `_score` needs of the batch."""
        raise NotImplementedError

    def _score(self, seen: Sequence[Any]) -> Summary:
        raise NotImplementedError

    def observe(self, model: nn.Module, batch: Any) -> Any:
        losses, seen = self._look(model, batch)
        nearest = next(vars(c) for c in type(self).__mro__ if vars(c).keys() & {"loss", "_look"})
        if "_look" not in nearest:
            losses = self.loss(model, batch)
        return as_floats(losses), as_floats(self.metrics(model, batch)), seen

    def summarise(self, observations: Sequence[Any]) -> Summary:
        losses, metrics, seen = zip(*observations, strict=True)
        figures, details = self._score(seen)
        if terms := means(losses):
            own = {name: v for name, v in figures.items() if name.split("_")[0] != "loss"}
            figures = loss_figures(terms) | own
        return Summary(figures | means(metrics), details)
