"""Classification, from a plan's batches or from plain `(input, target)` pairs."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from feedline.errors import FeedlineError, suggest
from feedline.loader.recipes.batch import sample_count
from feedline.tasks.classify.criterion import Criterion, divisor, sum_and_count
from feedline.tasks.classify.scores import answers, class_scores
from feedline.training.task import Summary, Sums, Task, as_floats, loss_figures, means
from feedline.transforms.settings import NonNegative, Probability


class Classify(Task):
    monitor = "accuracy"
    shared_count = True
    flags: ClassVar[Mapping[str, Any] | None] = {
        "label_smoothing": Probability,
        "class_weights": list[NonNegative] | dict[Any, NonNegative] | Literal["balanced"] | None,
    }

    def __init__(self, criterion: Criterion | None = None) -> None:
        self._criterion = criterion

    def defaults(self, model: str | None, batch_size: int) -> dict[str, Any]:
        return {"model": "resnet18"}

    def loss(self, model: nn.Module, batch: Any) -> Sums:
        return self._loss(model(self.inputs(model, batch.images)), batch)

    def observe(self, model: nn.Module, batch: Any) -> Any:
        logits = model(self.inputs(model, batch.images))
        return as_floats(self._loss(logits, batch)), answers(
            logits, self._counted(batch.labels), batch.ids
        )

    def summarise(self, observations: Sequence[Any]) -> Summary:
        losses, said = zip(*observations, strict=True)
        figures, details = ({}, {}) if said[0] is None else class_scores(said, self.classes)
        return Summary(loss_figures(means(losses)) | figures, details)

    def predict(self, model: nn.Module, batch: Any) -> list[dict[str, Any]]:
        scores = model(self.inputs(model, batch.images)).float().softmax(1)
        best = scores.topk(min(5, scores.shape[1]))
        tops = [
            {self.classes[label]: score for label, score in zip(labels, row, strict=True)}
            for labels, row in zip(best.indices.tolist(), best.values.tolist(), strict=True)
        ]
        return [{"label": next(iter(top)), "score": max(top.values()), "top": top} for top in tops]

    def _loss(self, logits: Tensor, batch: Any) -> Sums:
        targets, samples = batch.targets, len(batch.ids)
        if self._criterion:
            return {"loss": sum_and_count(self._criterion, logits, targets, samples)}
        weights = self._weights(batch.flags.get("class_weights"), logits.device)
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

    def _weights(self, given: Any, device: torch.device) -> Tensor | None:
        if given is None:
            return None
        if given == "balanced":
            if not self.class_counts:
                raise FeedlineError("class_weights: balanced needs sources whose labels are known.")
            given = [1 / max(count, 1) for count in self.class_counts]
        elif isinstance(given, Mapping):
            given = {str(name): weight for name, weight in given.items()}
            for name in given.keys() - set(self.classes):
                choices = suggest(name, self.classes, "classes")
                raise FeedlineError(f'class_weights names "{name}"; {choices}')
            given = [given.get(name, 1) for name in self.classes]
        elif len(given) != len(self.classes):
            raise FeedlineError(
                f"class_weights has {len(given)} numbers for {len(self.classes)} classes."
            )
        return _on_device(tuple(given), device)


class Pairs(Classify):
    """Any `(input, target)` batches. Accuracy is reported if the targets are class numbers."""

    flags = None

    def __init__(self, criterion: Criterion | None = None) -> None:
        self._criterion: Criterion = criterion or nn.CrossEntropyLoss()

    def loss(self, model: nn.Module, batch: Any) -> Sums:
        return self._loss(model(_pair(batch)[0]), batch)

    def observe(self, model: nn.Module, batch: Any) -> Any:
        inputs, target = _pair(batch)
        output = model(inputs)
        classifies = (
            all(isinstance(each, Tensor) for each in (output, target))
            and (output.ndim, target.ndim) == (2, 1)
            and output.shape[1] > 1
            and not target.is_floating_point()
        )
        said = answers(output, self._counted(target), None) if classifies else None
        return as_floats(self._loss(output, batch)), said

    def _loss(self, output: Any, batch: Any) -> Sums:
        return {"loss": sum_and_count(self._criterion, output, batch[1], sample_count(batch))}


def _pair(batch: Any) -> Sequence[Any]:
    if not isinstance(batch, list | tuple) or len(batch) != 2:
        raise FeedlineError(
            f"The trainer needs batches of (input, target), but got a {type(batch).__name__}. "
            "For other batches, give it a `task` of your own."
        )
    return batch


@lru_cache(maxsize=8)
def _on_device(values: tuple[float, ...], device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=device)
