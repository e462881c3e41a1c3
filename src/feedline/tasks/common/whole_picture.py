"""What the tasks share whose models give one row of numbers for a picture."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from feedline.errors import FeedlineError
from feedline.models import torchvision_models, transformers_models
from feedline.models.timm_models import TIMM
from feedline.tasks.common.scored import ScoredTask
from feedline.training.task import Metric

_OWN_COLUMNS = ("file", "frame", "id", "truth")


class Outputs(NamedTuple):
    """For each sample."""

    ids: NDArray[np.str_]
    scores: NDArray[np.float32]  #: [N, classes]
    truth: NDArray[Any]

    @classmethod
    def of(cls, ids: Sequence[str], scores: Tensor, truth: Tensor) -> "Outputs":
        # A batch's tensors may be views of the loader's buffers.
        return cls(np.array(ids), scores.numpy(force=True), truth.numpy(force=True).copy())

    @classmethod
    def joined(cls, batches: Sequence["Outputs"]) -> "Outputs":
        """In the order of the ids, so that nothing depends on the ranks."""
        ids, scores, truth = map(np.concatenate, zip(*batches, strict=True))
        order = np.argsort(ids, kind="stable")
        return cls(ids[order], scores[order], truth[order])


class WholePictureTask(ScoredTask):
    model_providers = (TIMM, transformers_models.CLASSIFIERS, torchvision_models.CLASSIFIERS)
    _metrics: Mapping[str, Metric | None] = {}

    def defaults(self, model: str | None, batch_size: int) -> dict[str, Any]:
        return {"model": "resnet18"}

    def use_metrics(self, metrics: Mapping[str, Metric | None]) -> None:
        self._metrics = metrics

    def _outputs(self, model: nn.Module, batch: Any) -> Tensor:
        """float32 [B, classes]. Another shape could be broadcast against the targets unnoticed."""
        return checked_rows(model(self.inputs(model, batch.images)), len(self.classes))

    def _users_figures(self, scores: NDArray[Any], truth: NDArray[Any]) -> dict[str, float]:
        figures = {}
        for name, metric in self._metrics.items():
            if metric is not None:
                value = metric(scores.copy(), truth.copy())
                try:
                    figures[name] = float(value)
                except (TypeError, ValueError):
                    raise FeedlineError(
                        f'The metric "{name}" must return one number, not {value!r:.60}.'
                    ) from None
        return figures

    def _by_class(self, scores: Tensor) -> list[dict[str, float]]:
        return [dict(zip(self.classes, row, strict=True)) for row in scores.tolist()]

    def _score_columns(self, others: Iterable[str]) -> list[str]:
        """A class that is named like another column is written as `score/NAME`."""
        taken, names = {*_OWN_COLUMNS, *others}, list(self.classes)
        for at in range(len(names)):
            while names[at] in taken or names.count(names[at]) > 1:
                names[at] = f"score/{names[at]}"
        return names

    def _table(self, scores: Tensor, **columns: Sequence[Any] | None) -> list[dict[str, Any]]:
        names = self._score_columns(columns)
        given = {name: column for name, column in columns.items() if column is not None}
        return [
            {name: column[at] for name, column in given.items()}
            | dict(zip(names, row, strict=True))
            for at, row in enumerate(scores.tolist())
        ]


def checked_rows(output: Any, columns: int) -> Tensor:
    shape = list(output.shape) if isinstance(output, Tensor) else []
    if shape[1:] != [columns]:
        raise FeedlineError(
            f"The model must return [batch, {columns}], but it returned "
            f"{shape or type(output).__name__}."
        )
    return output.float()
