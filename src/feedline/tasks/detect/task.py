"""Detection, by YOLOX, a library's detector or the user's own."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import nn

from feedline.geometry.affine import Size
from feedline.models import torchvision_models, transformers_models, yolox
from feedline.models.provider import own_models
from feedline.targets.instances import has_sides_over
from feedline.targets.original import originals_of
from feedline.tasks.common.scored import ScoredTask
from feedline.tasks.detect.coco_metric import Detections, coco_scores
from feedline.tasks.detect.data import DetectBatch, DetectRecipe
from feedline.tasks.detect.detectors import Found, detector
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
    model_providers = (YOLOX, transformers_models.DETECTORS, torchvision_models.DETECTORS)
    figure_names = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large", "ap/")
    monitor = "ap"
    shared_count = True
    flags: ClassVar[Mapping[str, Any] | None] = {"l1_loss": bool}

    #: Predictions, and the report's mistakes, leave out what scores less. AP takes everything.
    threshold = 0.25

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
        return detector(model, batch).loss()

    def predict(self, model: nn.Module, batch: DetectBatch) -> list[dict[str, Any]]:
        found = self._detections(detector(model, batch).find(), batch)
        return [each.scoring(self.threshold).named(self.classes) for each in found]

    def to_onnx(self, model: nn.Module, size: Size, threshold: float | None) -> Any:
        from feedline.tasks.detect.export import detector_graph

        return detector_graph(model, size, self.threshold if threshold is None else threshold)

    def suggest_plan(self, data: Any, setting: Any) -> Any:
        from feedline.tasks.detect.choices import choose

        return choose(data, setting)

    def write_demo(self, folder: Path) -> str:
        from feedline.tasks.detect import demo

        demo.write(folder)
        return demo.PLAN

    def _look(self, model: nn.Module, batch: DetectBatch) -> tuple[Sums, Any]:
        looking = detector(model, batch)
        losses = looking.loss()
        found = self._detections(looking.find(), batch)
        truths = [original.truth for original in originals_of(batch)]
        return losses, list(zip(batch.ids, truths, found, strict=True))

    def _score(self, seen: Sequence[Any]) -> Summary:
        # Equal scores rank in the order of their images, which must not depend on the ranks.
        images = sorted((image for batch in seen for image in batch), key=lambda each: each[0])
        ids, truths, found = zip(*images, strict=True)
        scores = coco_scores(truths, found, self.classes)
        by_class = {f"ap/{name}": each["ap"] for name, each in scores.classes.items()}
        sure = [each.scoring(self.threshold) for each in found]
        details = {
            "classes": scores.classes,
            "curves": scores.curves,
            "mistakes": worst_images(ids, truths, sure, self.classes),
        }
        return Summary(scores.figures | by_class, details)

    def _detections(self, found: Found, batch: DetectBatch) -> list[Detections]:
        """In the original images' pixels, best first, without those that lie outside them."""
        results = []
        for each, original in zip(found, originals_of(batch), strict=True):
            boxes, scores = (each[key].float().numpy(force=True) for key in ("boxes", "scores"))
            boxes, labels = original.boxes(boxes.reshape(-1, 4)), each["labels"].long().cpu()
            order = np.argsort(-scores, kind="stable")
            order = order[has_sides_over(boxes[order], 0)]
            results.append(Detections(boxes[order], scores[order], labels.numpy()[order]))
        return results
