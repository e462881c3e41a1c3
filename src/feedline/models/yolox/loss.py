"""YOLOX's loss, as sums that the trainer divides by the global batch's number of positives."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from feedline.models.yolox.assignment import Truth, assign
from feedline.models.yolox.cells import cell_grid, corners, iou, to_offsets, to_pixels

IOU_WEIGHT = 5.0


def yolox_loss(
    raw: Tensor,
    size: Sequence[int],
    boxes: Sequence[Tensor],
    labels: Sequence[Tensor],
    l1: bool = False,
) -> tuple[dict[str, Tensor], Tensor]:
    """The sums `iou`, `objectness`, `class` and, if asked for, `l1`; and the number of positives.

    `raw` is `model(images, raw=True)` for images of `size` (height, width). `boxes` and `labels`
    hold, for each image, [n, 4] xyxy pixels and [n] classes, on the host or on `raw`'s device.
    """
    raw = raw.float()
    truth = Truth.pack(boxes, labels, raw.device)
    cells, matched, positive = assign(raw, size, truth)

    # Pairs that do not count are zeroed here, as an overflow in them would spoil the gradient.
    rows = raw.flatten(0, 1).index_select(0, cells).where(positive[:, None], 0)
    grid = cell_grid(size, raw.device)[cells % raw.shape[1]]
    targets = truth.boxes[matched]
    overlap = iou(corners(to_pixels(rows[:, :4], grid)), targets)
    classes = torch.zeros_like(rows[:, 5:])
    classes.scatter_(1, truth.labels[matched, None], overlap.detach()[:, None])
    weight = positive.float()
    objectness = raw[..., 4].flatten()
    is_object = torch.zeros_like(objectness).scatter_add_(0, cells, weight)

    sums = {
        "iou": IOU_WEIGHT * ((1 - overlap.square()) * weight).sum(),
        "objectness": cross_entropy(objectness, is_object, reduction="sum"),
        "class": cross_entropy(rows[:, 5:], classes, weight[:, None], reduction="sum"),
    }
    if l1:
        sums["l1"] = ((rows[:, :4] - to_offsets(targets, grid)).abs() * weight[:, None]).sum()
    return sums, positive.sum()
