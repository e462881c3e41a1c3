"""From a YOLOX's rows to detections: scores, a threshold and per-class suppression."""

import torch
from torch import Tensor

from feedline.models.yolox.cells import corners

NMS_IOU = 0.65  # the overlap from which a better box of its class suppresses a box
MOST = 300  # detections in one image
FAR = 1_000_000  # pixels; beyond any image


@torch.no_grad()
def detections(
    rows: Tensor, threshold: float = 0.001, nms_iou: float = NMS_IOU, most: int = MOST
) -> list[dict[str, Tensor]]:
    """Each image's `boxes` (xyxy, unclipped), `scores` and `labels`: on the CPU, best first.

    `rows` is `model(images)`. A cell offers its best class, scored objectness × class. Of the
    boxes that reach `threshold` and survive suppression, the `most` best are given.
    """
    chance, labels = rows[..., 5:].max(dim=-1)
    boxes, scores = corners(rows[..., :4]).cpu(), (rows[..., 4] * chance).cpu()
    offered = (scores >= threshold) & boxes.isfinite().all(dim=-1)
    found = []
    for box, score, label, mask in zip(boxes, scores, labels.cpu(), offered, strict=True):
        cells = mask.nonzero()[:, 0]
        cells = cells[score[cells].argsort(descending=True, stable=True)]
        cells = cells[_survivors(box[cells], label[cells], nms_iou, most)]
        found.append({"boxes": box[cells], "scores": score[cells], "labels": label[cells]})
    return found


def _survivors(boxes: Tensor, labels: Tensor, nms_iou: float, most: int) -> Tensor:
    """The places of the first `most` boxes that no earlier survivor of their class overlaps.

    Suppression takes quadratic time, and a barely trained model offers every cell. But a box's
    fate depends on earlier boxes alone, so the list is read only as far as is needed.
    """
    from torchvision.ops import nms

    # Classes are moved apart along the diagonal; float64 keeps the pixels exact out there.
    apart = boxes.double().clamp(-FAR, FAR) + labels[:, None] * 2 * FAR
    rank = -torch.arange(len(boxes), dtype=torch.float64)
    read = 2 * most
    while len(kept := nms(apart[:read], rank[:read], nms_iou)) < most and read < len(boxes):
        read *= 2
    return kept[:most]
