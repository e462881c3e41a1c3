"""Classification: its loss, figures and predictions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor, nn

from feedline.geometry.affine import Size
from feedline.models.onnx import FromBytes, onnx_graph
from feedline.tasks.classify.data import ClassifyRecipe
from feedline.tasks.classify.scores import answers, class_auc, class_scores
from feedline.tasks.common.class_weights import FLAGS
from feedline.tasks.common.criterion import sum_and_count
from feedline.tasks.common.cross_entropy import CrossEntropy
from feedline.tasks.common.whole_picture import Outputs, WholePictureTask
from feedline.training.task import Criterion, Summary, Sums

#: Up to so many, `auc` is measured unasked. It needs every score: 4 bytes a class and record.
FEW_CLASSES = 32


class Classify(WholePictureTask):
    data = ClassifyRecipe()
    figure_names = ("accuracy", "top5", "balanced_accuracy", "macro_f1", "auc")
    monitor = "accuracy"
    shared_count = True
    flags: ClassVar[Mapping[str, Any] | None] = FLAGS
    _loss_keys = CrossEntropy()

    def loss(self, model: nn.Module, batch: Any) -> Sums:
        return self._loss(model(self.inputs(model, batch.images)), batch)

    def use_loss(self, loss: Criterion | Mapping[str, Any]) -> None:
        if callable(loss):
            self._criterion = loss
        else:
            self._loss_keys = CrossEntropy.model_validate(loss)

    def predict(self, model: nn.Module, batch: Any) -> list[dict[str, Any]]:
        return self._predictions(model(self.inputs(model, batch.images)).float().softmax(1))

    def table_rows(self, model: nn.Module, batch: Any, truth: bool) -> list[dict[str, Any]]:
        scores = self._outputs(model, batch).softmax(1)
        guesses, labels = (
            [self.classes[number] for number in each.tolist()]
            for each in (scores.argmax(1), batch.labels)
        )
        return self._table(scores, label=guesses, truth=labels if truth else None)

    def to_onnx(self, model: nn.Module, size: Size, threshold: float | None) -> Any:
        return onnx_graph(FromBytes(model, lambda logits: logits.softmax(1)), size, ["scores"])

    def suggest_plan(self, data: Any, setting: Any) -> Any:
        from feedline.tasks.classify.choices import choose

        return choose(data, setting)

    def write_demo(self, folder: Path) -> str:
        from feedline.tasks.classify import demo

        demo.write(folder)
        return demo.PLAN

    def _predictions(self, scores: Tensor) -> list[dict[str, Any]]:
        best = scores.topk(min(5, scores.shape[1]))
        tops = [
            {self.classes[label]: score for label, score in zip(labels, row, strict=True)}
            for labels, row in zip(best.indices.tolist(), best.values.tolist(), strict=True)
        ]
        return [{"label": next(iter(top)), "score": max(top.values()), "top": top} for top in tops]

    def _look(self, model: nn.Module, batch: Any) -> tuple[Sums, Any]:
        logits = model(self.inputs(model, batch.images))
        return self._loss(logits, batch), self._said(logits, batch.labels, batch.ids)

    def _said(self, logits: Tensor, labels: Tensor, ids: Sequence[str] | None) -> Any:
        """The answers, and all the scores if they are few or were asked for."""
        labels, count = self._counted(labels), logits.shape[1]
        said = answers(logits, labels, ids)
        if count > FEW_CLASSES and not any(f or name == "auc" for name, f in self._metrics.items()):
            return said, None
        scores = logits[(labels >= 0) & (labels < count)].float().softmax(1).numpy(force=True)
        return said, Outputs(said.ids, scores, said.labels)

    def _score(self, seen: Sequence[Any]) -> Summary:
        if seen[0] is None:
            return Summary({}, {})
        said, kept = zip(*seen, strict=True)
        figures, details = class_scores(said, self.classes)
        if figures and kept[0] is not None:
            _, scores, labels = Outputs.joined(kept)
            figures |= class_auc(scores, labels) | self._users_figures(scores, labels)
        return Summary(figures, details)

    def _loss(self, logits: Tensor, batch: Any) -> Sums:
        if self._criterion:
            return {"loss": sum_and_count(self._criterion, logits, batch.targets, len(batch.ids))}
        return {"loss": self._loss_keys.of(self, logits, batch.targets, batch.flags)}

    def _counted(self, labels: Tensor) -> Tensor:
        """-1 in place of a label that the loss ignores."""
        labels = labels.long()
        return labels.masked_fill(labels == getattr(self._criterion, "ignore_index", -1), -1)
