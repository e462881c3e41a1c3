"""Multi-label classification: its loss, figures and predictions."""

from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from feedline.errors import FeedlineError
from feedline.geometry.affine import Size
from feedline.models.onnx import FromBytes, onnx_graph
from feedline.tasks.common.class_weights import class_weights
from feedline.tasks.common.criterion import sum_and_count
from feedline.tasks.common.cross_entropy import CrossEntropy
from feedline.tasks.common.whole_picture import Outputs, WholePictureTask
from feedline.tasks.multilabel.data import MultilabelBatch, MultilabelRecipe
from feedline.tasks.multilabel.scores import label_scores
from feedline.training.task import Criterion, Summary, Sums
from feedline.transforms.settings import NonNegative, Probability


class _Loss(CrossEntropy):
    focal_keys: ClassVar[set[str]] = {"gamma", "alpha"}

    name: Literal["cross_entropy", "bce", "focal"] | None = None  # type: ignore[assignment]
    alpha: Probability | None = None  #: the weight of positives; negatives have the rest


class Multilabel(WholePictureTask):
    data = MultilabelRecipe()
    figure_names = ("map", "macro_f1", "auc", "ap/", "f1/", "auc/")
    monitor = "map"
    shared_count = True
    flags: ClassVar[Mapping[str, Any] | None] = {
        "label_smoothing": Probability,
        "class_weights": list[NonNegative] | dict[Any, NonNegative] | None,
    }
    #: A class is predicted from this score on. `map` and `auc` do not depend on it.
    threshold = 0.5
    _loss_keys = _Loss()

    def loss(self, model: nn.Module, batch: MultilabelBatch) -> Sums:
        return self._loss(self._outputs(model, batch), batch)

    def use_loss(self, loss: Criterion | Mapping[str, Any]) -> None:
        if callable(loss):
            self._criterion = loss
        else:
            self._loss_keys = _Loss.model_validate(loss)

    def predict(self, model: nn.Module, batch: MultilabelBatch) -> list[dict[str, Any]]:
        rows = self._by_class(self._outputs(model, batch).sigmoid())
        return [{"labels": _reaching(row, self.threshold), "scores": row} for row in rows]

    def table_rows(self, model: nn.Module, batch: Any, truth: bool) -> list[dict[str, Any]]:
        def names(scores: Tensor, threshold: float) -> list[str]:
            """In the classes' order, so that a right answer equals its truth."""
            return [" ".join(compress(self.classes, row)) for row in (scores >= threshold).tolist()]

        scores = self._outputs(model, batch).sigmoid()
        labels = names(batch.targets, 0.5) if truth else None
        return self._table(scores, label=names(scores, self.threshold), truth=labels)

    def to_onnx(self, model: nn.Module, size: Size, threshold: float | None) -> Any:
        if threshold is not None:
            raise FeedlineError("The export gives every class's score, so leave --threshold out.")
        return onnx_graph(FromBytes(model, torch.sigmoid), size, ["scores"])

    def suggest_plan(self, data: Any, setting: Any) -> Any:
        from feedline.tasks.common.whole_picture_choices import choose_uncropped

        transforms = ["resize", "flip"], "drop flip if mirroring changes a class"
        return choose_uncropped(data, setting, transforms)

    def write_demo(self, folder: Path) -> str:
        from feedline.tasks.multilabel import demo

        demo.write(folder)
        return demo.PLAN

    def _look(self, model: nn.Module, batch: MultilabelBatch) -> tuple[Sums, Any]:
        logits = self._outputs(model, batch)
        return self._loss(logits, batch), Outputs.of(batch.ids, logits.sigmoid(), batch.targets)

    def _score(self, seen: Sequence[Any]) -> Summary:
        outputs = Outputs.joined(seen)
        figures, details = label_scores(outputs, self.classes, self.threshold)
        return Summary(figures | self._users_figures(outputs.scores, outputs.truth), details)

    def _loss(self, logits: Tensor, batch: MultilabelBatch) -> Sums:
        if self._criterion:
            return {"loss": sum_and_count(self._criterion, logits, batch.targets, len(logits))}
        keys, smoothing = self._loss_keys, batch.flags.get("label_smoothing", 0.0)
        targets = batch.targets * (1 - smoothing) + smoothing / 2
        yes, no = functional.logsigmoid(logits), functional.logsigmoid(-logits)
        if keys.name == "focal":
            yes, no = yes * keys.focus(yes), no * keys.focus(no)
        if keys.alpha is not None:
            yes, no = yes * keys.alpha, no * (1 - keys.alpha)
        weights = class_weights(self, batch.flags.get("class_weights"), logits.device)
        yes = yes if weights is None else yes * weights
        return {"loss": (-(targets * yes + (1 - targets) * no).sum(), targets.numel())}


def _reaching(scores: Mapping[str, float], threshold: float) -> list[str]:
    """The best first."""
    return sorted((name for name in scores if scores[name] >= threshold), key=lambda n: -scores[n])
