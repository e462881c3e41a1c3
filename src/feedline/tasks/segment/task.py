"""Segmentation: its loss, figures and predictions."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from feedline.errors import FeedlineError
from feedline.geometry.affine import Size
from feedline.media.class_mask import IGNORE
from feedline.models import torchvision_models, transformers_models
from feedline.models.onnx import FromBytes, onnx_graph
from feedline.models.smp_models import SMP
from feedline.targets.original import originals_of
from feedline.tasks.common.class_weights import FLAGS
from feedline.tasks.common.criterion import sum_and_count
from feedline.tasks.common.cross_entropy import CrossEntropy
from feedline.tasks.common.scored import ScoredTask
from feedline.tasks.segment.data import SegmentBatch, SegmentRecipe
from feedline.tasks.segment.scores import class_shares, compare, mask_scores, predicted_mask
from feedline.tasks.segment.windows import in_windows
from feedline.training.task import Criterion, Summary, Sums
from feedline.transforms.settings import NonNegative


class _Loss(CrossEntropy):
    dice: NonNegative = 0  #: the weight of the Dice loss


class Segment(ScoredTask):
    data = SegmentRecipe()
    model_providers = (SMP, transformers_models.SEGMENTERS, torchvision_models.SEGMENTERS)
    figure_names = ("miou", "pixel_accuracy", "dice", "iou/")
    monitor = "miou"
    flags: ClassVar[Mapping[str, Any] | None] = FLAGS
    shared_count = True
    _loss_keys = _Loss()

    def defaults(self, model: str | None, batch_size: int) -> dict[str, Any]:
        return {"model": "smp/unet"}

    def use_loss(self, loss: Criterion | Mapping[str, Any]) -> None:
        if callable(loss):
            self._criterion = loss
            return
        self._loss_keys = _Loss.model_validate(loss)
        if self._loss_keys.dice:  # which counts pictures, and not pixels
            vars(self)["shared_count"] = False

    def logits(self, model: nn.Module, batch: SegmentBatch) -> Tensor:
        """float32 [B, classes, H, W] for `batch.images`, in windows if the batch asks for that."""

        def run(images: Tensor) -> Tensor:
            return self._checked(model(self.inputs(model, images)), images.shape[-2:]).float()

        if batch.window is None:
            return run(batch.images)
        return torch.stack([in_windows(run, image, batch.window) for image in batch.images])

    def loss(self, model: nn.Module, batch: SegmentBatch) -> Sums:
        return self._loss(self.logits(model, batch), batch)

    def predict(self, model: nn.Module, batch: SegmentBatch) -> list[dict[str, Any]]:
        masks = map(predicted_mask, self.logits(model, batch), originals_of(batch))
        return [{"shares": class_shares(mask, self.classes), "mask": mask} for mask in masks]

    def to_onnx(self, model: nn.Module, size: Size, threshold: float | None) -> Any:
        return onnx_graph(FromBytes(model, partial(self._outputs, size)), size, ["masks", "scores"])

    def suggest_plan(self, data: Any, setting: Any) -> Any:
        from feedline.tasks.segment.choices import choose

        return choose(data, setting)

    def write_demo(self, folder: Path) -> str:
        from feedline.tasks.segment import demo

        demo.write(folder)
        return demo.PLAN

    def _look(self, model: nn.Module, batch: SegmentBatch) -> tuple[Sums, Any]:
        logits = self.logits(model, batch)
        pictures = zip(batch.ids, logits, originals_of(batch), strict=True)
        seen = [compare(id_, own.truth, predicted_mask(each, own)) for id_, each, own in pictures]
        return self._loss(logits, batch), seen

    def _score(self, seen: Sequence[Any]) -> Summary:
        return mask_scores([picture for batch in seen for picture in batch], self.classes)

    def _loss(self, logits: Tensor, batch: SegmentBatch) -> Sums:
        truth, counted = batch.masks.long(), batch.masks != IGNORE
        if self._criterion:
            return {"loss": sum_and_count(self._criterion, logits, truth, len(truth))}
        keys = self._loss_keys
        terms = {
            str(keys.name or "cross_entropy"): keys.of(self, logits, truth, batch.flags, IGNORE)
        }
        if keys.dice:
            dice, pictures = _dice_loss(logits, truth, counted)
            terms["dice"] = keys.dice * dice, pictures
        return terms

    def _checked(self, output: Any, size: Sequence[int]) -> Tensor:
        """A model may give torchvision's dict, and logits at a lower resolution."""
        logits = output.get("out") if isinstance(output, Mapping) else output
        shape = list(logits.shape) if isinstance(logits, Tensor) else []
        if not isinstance(logits, Tensor) or len(shape) != 4 or shape[1] != len(self.classes):
            raise FeedlineError(
                f"A segmenter must return logits [batch, {len(self.classes)} classes, H, W], but "
                f"this one returned {shape or type(output).__name__}."
            )
        if shape[2:] == list(size):
            return logits
        return functional.interpolate(logits, tuple(size), mode="bilinear")

    def _outputs(self, size: Size, output: Any) -> tuple[Tensor, Tensor]:
        logits = self._checked(output, size)
        return logits.argmax(1).to(torch.uint8), logits.softmax(1)


def _dice_loss(logits: Tensor, truth: Tensor, counted: Tensor) -> tuple[Tensor, Tensor]:
    """The sum over pictures of 1 − the soft Dice of the classes in each, and how many have any.

    Taken picture by picture, it does not depend on how a batch is split among ranks.
    """
    chances = (logits.softmax(1) * counted[:, None]).flatten(2)
    truths = (
        truth.flatten(1)[:, None] == torch.arange(logits.shape[1], device=truth.device)[:, None]
    )
    areas = truths.sum(2)
    dice = 2 * (chances * truths).sum(2) / (chances.sum(2) + areas).clamp(min=1)
    present = (areas > 0).sum(1)
    return (((1 - dice) * (areas > 0)).sum(1) / present.clamp(min=1)).sum(), (present > 0).sum()
