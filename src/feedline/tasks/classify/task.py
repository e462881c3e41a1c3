"""Classification: its loss, figures and predictions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn import functional

from feedline.geometry.affine import Size
from feedline.models.onnx import FromBytes, onnx_graph
from feedline.models.timm_models import TIMM
from feedline.tasks.classify.criterion import divisor, sum_and_count
from feedline.tasks.classify.data import ClassifyRecipe
from feedline.tasks.classify.scores import answers, class_scores
from feedline.tasks.common.class_weights import FLAGS, class_weights
from feedline.tasks.common.scored import ScoredTask
from feedline.training.task import Criterion, Summary, Sums


class Classify(ScoredTask):
    data = ClassifyRecipe()
    model_providers = (TIMM,)
    figure_names = ("accuracy", "top5", "balanced_accuracy", "macro_f1")
    monitor = "accuracy"
    shared_count = True
    flags: ClassVar[Mapping[str, Any] | None] = FLAGS
    _criterion: Criterion | None = None

    def defaults(self, model: str | None, batch_size: int) -> dict[str, Any]:
        return {"model": "resnet18"}

    def loss(self, model: nn.Module, batch: Any) -> Sums:
        return self._loss(model(self.inputs(model, batch.images)), batch)

    def use_loss(self, loss: Criterion | Mapping[str, Any]) -> None:
        if callable(loss):
            self._criterion = loss
        else:
            super().use_loss(loss)

    def predict(self, model: nn.Module, batch: Any) -> list[dict[str, Any]]:
        scores = model(self.inputs(model, batch.images)).float().softmax(1)
        best = scores.topk(min(5, scores.shape[1]))
        tops = [
            {self.classes[label]: score for label, score in zip(labels, row, strict=True)}
            for labels, row in zip(best.indices.tolist(), best.values.tolist(), strict=True)
        ]
        return [{"label": next(iter(top)), "score": max(top.values()), "top": top} for top in tops]

    def to_onnx(self, model: nn.Module, size: Size, threshold: float | None) -> Any:
        return onnx_graph(FromBytes(model, lambda logits: logits.softmax(1)), size, ["scores"])

    def suggest_plan(self, data: Any, setting: Any) -> Any:
        from feedline.tasks.classify.choices import choose

        return choose(data, setting)

    def write_demo(self, folder: Path) -> str:
        from feedline.tasks.classify import demo

        demo.write(folder)
        return demo.PLAN

    def _look(self, model: nn.Module, batch: Any) -> tuple[Sums, Any]:
        logits = model(self.inputs(model, batch.images))
        return self._loss(logits, batch), answers(logits, self._counted(batch.labels), batch.ids)

    def _score(self, seen: Sequence[Any]) -> Summary:
        return Summary({}, {}) if seen[0] is None else class_scores(seen, self.classes)

    def _loss(self, logits: Tensor, batch: Any) -> Sums:
        targets, samples = batch.targets, len(batch.ids)
        if self._criterion:
            return {"loss": sum_and_count(self._criterion, logits, targets, samples)}
        weights = class_weights(self, batch.flags.get("class_weights"), logits.device)
        smoothing = batch.flags.get("label_smoothing", 0.0)
        total = functional.cross_entropy(
            logits.float(), targets, weights, reduction="sum", label_smoothing=smoothing
        )
        if weights is None:
            return {"loss": (total, samples)}
        mixed = targets.is_floating_point()
        return {"loss": (total, (targets * weights).sum() if mixed else divisor(targets, weights))}

    def _counted(self, labels: Tensor) -> Tensor:
        """-1 in place of a label that the loss ignores."""
        labels = labels.long()
        return labels.masked_fill(labels == getattr(self._criterion, "ignore_index", -1), -1)
