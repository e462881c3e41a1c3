"""Detection, by YOLOX, a library's detector or the user's own."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from feedline.geometry.affine import Size
from feedline.models import torchvision_models, transformers_models, yolox
from feedline.models.provider import Provider, own_models
from feedline.targets.instances import has_sides_over
from feedline.targets.original import Original, originals_of
from feedline.tasks.common.scored import ScoredTask
from feedline.tasks.detect.coco_metric import BOXES, Detections, Measure, coco_scores
from feedline.tasks.detect.data import DetectBatch, DetectRecipe
from feedline.tasks.detect.detectors import Detector, Found, detector
from feedline.tasks.detect.mistakes import worst_images
from feedline.training.task import Summary, Sums


def _yolox_to_onnx(model: yolox.YOLOX, size: Size, threshold: float | None) -> Any:
    from feedline.tasks.detect.export import yolox_graph

    return yolox_graph(model, size, Detect.threshold if threshold is None else threshold)


YOLOX = own_models(
    list(yolox.VARIANTS), yolox.build_yolox, load=yolox.load_published, to_onnx=_yolox_to_onnx
)


class Detect(ScoredTask):
    data = DetectRecipe()
    model_providers: ClassVar[Sequence[Provider]] = (
        YOLOX,
        transformers_models.DETECTORS,
        torchvision_models.DETECTORS,
    )
    figure_names = BOXES.figure_names
    monitor = "ap"
    shared_count = True
    flags: ClassVar[Mapping[str, Any] | None] = {"l1_loss": bool}

    #: Predictions, and the report's mistakes, leave out what scores less. AP takes everything.
    threshold = 0.25
    #: Each gives figures. The report's classes, curves and mistakes are the first one's.
    _measures: ClassVar[Sequence[Measure]] = (BOXES,)
    _parts: ClassVar[Sequence[str]] = ()  #: what a model may give beside boxes, for the export

    def defaults(self, model: str | None, batch_size: int) -> dict[str, Any]:
        return {
            "model": "yolox-s",
            "optimizer": {
                "name": "sgd",
                "lr": 0.01 * batch_size / 64,
                "nesterov": True,
                "weight_decay": 5e-4,
                "decay_biases": False,
            },
            "schedule": {"name": "cosine", "warmup_epochs": 5, "warmup_power": 2, "floor": 0.05},
            "ema": 0.9998,
        }

    def loss(self, model: nn.Module, batch: DetectBatch) -> Sums:
        return self._detector(model, batch).loss()

    def predict(self, model: nn.Module, batch: DetectBatch) -> list[dict[str, Any]]:
        found = self._detector(model, batch).find()
        sure = self._detections(model, found, batch, self.threshold)
        return [each.named(self.classes) for each in sure]

    def to_onnx(self, model: nn.Module, size: Size, threshold: float | None) -> Any:
        from feedline.tasks.detect.export import detector_graph

        least = self.threshold if threshold is None else threshold
        return detector_graph(model, size, least, self._parts)

    def suggest_plan(self, data: Any, setting: Any) -> Any:
        from feedline.tasks.detect.choices import choose

        return choose(data, setting)

    def write_demo(self, folder: Path) -> str:
        from feedline.tasks.detect import demo

        demo.write(folder)
        return demo.PLAN

    def _detector(self, model: nn.Module, batch: Any) -> Detector:
        return detector(model, batch)

    def _look(self, model: nn.Module, batch: DetectBatch) -> tuple[Sums, Any]:
        looking = self._detector(model, batch)
        losses = looking.loss()
        found = self._detections(model, looking.find(), batch)
        truths = [original.truth for original in originals_of(batch)]
        return losses, list(zip(batch.ids, truths, found, strict=True))

    def _score(self, seen: Sequence[Any]) -> Summary:
        # Equal scores rank in the order of their images, which must not depend on the ranks.
        images = sorted((image for batch in seen for image in batch), key=lambda each: each[0])
        ids, truths, found = zip(*images, strict=True)
        scores = [coco_scores(truths, found, self.classes, each) for each in self._measures]
        figures: dict[str, float] = {}
        for measure, own in zip(self._measures, scores, strict=True):
            ap = f"{measure.prefix}ap"
            figures |= own.figures | {f"{ap}/{name}": row[ap] for name, row in own.classes.items()}
        sure = [each.scoring(self.threshold) for each in found]
        details = {
            "classes": scores[0].classes,
            "curves": scores[0].curves,
            "matches": self._measures[0].matches,
            "mistakes": worst_images(ids, truths, sure, self.classes, self._measures[0]),
        }
        return Summary(figures, details)

    def _detections(
        self, model: nn.Module, found: Found, batch: DetectBatch, least: float = -np.inf
    ) -> list[Detections]:
        """In the original images' pixels, best first, without those that lie outside them."""
        results = []
        for each, original in zip(found, originals_of(batch), strict=True):
            boxes, scores = (each[key].float().numpy(force=True) for key in ("boxes", "scores"))
            boxes, labels = original.boxes(boxes.reshape(-1, 4)), each["labels"].long().cpu()
            order = np.argsort(-scores, kind="stable")
            order = order[has_sides_over(boxes[order], 0) & ~(scores[order] < least)]
            kept = Detections(boxes[order], scores[order], labels.numpy()[order])
            results.append(self._completed(kept, each, order, original, model, batch))
        return results

    def _completed(
        self,
        kept: Detections,
        found: Mapping[str, Tensor],
        rows: np.ndarray,
        original: Original,
        model: nn.Module,
        batch: Any,
    ) -> Detections:
        """`kept`, which is those `rows` of one image's `found`, with what a task adds to boxes."""
        return kept
