"""Detection, by YOLOX or by the user's own detector."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from torch import nn

from feedline.errors import FeedlineError
from feedline.targets.instances import Original, has_sides_over
from feedline.tasks.detect.coco_metric import Detections, coco_scores
from feedline.tasks.detect.data import DetectBatch
from feedline.tasks.detect.detectors import Found, detector
from feedline.tasks.detect.mistakes import worst_images
from feedline.training.task import Summary, Sums, Task, as_floats, loss_figures, means


class Detect(Task):
    data = "detect"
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

    def observe(self, model: nn.Module, batch: DetectBatch) -> Any:
        looking = detector(model, batch)
        found = self._detections(looking.find(), batch)
        truths = [original.truth for original in _originals(batch)]
        images = list(zip(batch.ids, truths, found, strict=True))
        return as_floats(looking.loss()), as_floats(self.metrics(model, batch)), images

    def summarise(self, observations: Sequence[Any]) -> Summary:
        losses, metrics, batches = zip(*observations, strict=True)
        # Equal scores rank in the order of their images, which must not depend on the ranks.
        images = sorted((image for batch in batches for image in batch), key=lambda each: each[0])
        ids, truths, found = zip(*images, strict=True)
        scores = coco_scores(truths, found, self.classes)
        by_class = {f"ap/{name}": each["ap"] for name, each in scores.classes.items()}
        sure = [each.scoring(self.threshold) for each in found]
        details = {
            "classes": scores.classes,
            "curves": scores.curves,
            "mistakes": worst_images(ids, truths, sure, self.classes),
        }
        figures = loss_figures(means(losses)) | scores.figures | means(metrics) | by_class
        return Summary(figures, details)

    def _detections(self, found: Found, batch: DetectBatch) -> list[Detections]:
        """In the original images' pixels, best first, without those that lie outside them."""
        results = []
        for each, original in zip(found, _originals(batch), strict=True):
            boxes, scores = (each[key].float().numpy(force=True) for key in ("boxes", "scores"))
            boxes, labels = original.boxes(boxes.reshape(-1, 4)), each["labels"].long().cpu()
            order = np.argsort(-scores, kind="stable")
            order = order[has_sides_over(boxes[order], 0)]
            results.append(Detections(boxes[order], scores[order], labels.numpy()[order]))
        return results


def _originals(batch: DetectBatch) -> list[Original]:
    originals = [original for original in batch.originals if original]
    if len(originals) < len(batch.ids):
        raise FeedlineError(
            "Detections cannot be traced back to the original images. That needs a loader made "
            'with split="val", and `val_transforms` without mosaic, mixup or a transform of yours '
            "that moves the picture."
        )
    return originals
