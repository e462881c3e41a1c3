"""SimOTA: which cells learn which box, for a whole batch at once.

The N boxes of a batch lie end to end, so that one crowded image does not make the others pay for
padding, and cells are numbered through the batch. Every shape follows from N and the image size
alone: what does not apply is masked, never removed, so the host never waits for the device.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from feedline.models.yolox.cells import STRIDES, cell_grid, corners, iou, to_pixels

CANDIDATES = 9 * len(STRIDES)  # the 3×3 cells around a box's centre, on each level
MOST_CLAIMS = 10
# How many (box, cell) pairs are compared at once. A CPU is quickest within its cache.
PAIRS_ON_CPU, PAIRS_ON_GPU = 1 << 18, 1 << 24


class Truth(NamedTuple):
    boxes: Tensor  # float32 [N, 4], xyxy
    labels: Tensor  # int64 [N]
    images: Tensor  # int64 [N]: each box's place in the batch
    most: int  # boxes in the fullest image

    @classmethod
    def pack(
        cls, boxes: Sequence[Tensor], labels: Sequence[Tensor], device: torch.device
    ) -> "Truth":
        counts = [len(each) for each in boxes]
        images = torch.repeat_interleave(torch.tensor(counts, device="cpu"))
        # CUDA has read these temporaries when `to` returns. MPS may read them once they are freed.
        queued = torch.device(device).type == "cuda"
        return cls(
            torch.cat(list(boxes)).to(device, torch.float32, non_blocking=queued),
            torch.cat(list(labels)).to(device, torch.int64, non_blocking=queued),
            images.to(device, non_blocking=queued),
            max(counts),
        )


class Matches(NamedTuple):
    """N × MOST_CLAIMS pairs of a cell and a box. No cell is in two pairs that are `positive`."""

    cells: Tensor
    boxes: Tensor
    positive: Tensor


@torch.no_grad()
def assign(raw: Tensor, size: Sequence[int], truth: Truth) -> Matches:
    """Match the cells of `raw`, float32 [B, cells, 5 + classes], to the boxes of their images."""
    predicted = corners(to_pixels(raw[..., :4], cell_grid(size, raw.device)))
    cells, near = _candidates(truth.boxes, size)
    cells += truth.images[:, None] * raw.shape[1]

    overlap = iou(predicted.flatten(0, 1)[cells], truth.boxes[:, None])
    cost = _class_cost(raw.flatten(0, 1), cells, truth.labels) - 3 * (overlap + 1e-8).log()
    # A diverged model must still yield valid indices, so that its loss can say NaN.
    cost = cost.nan_to_num(nan=0.0).masked_fill(~near, torch.inf)

    total = raw.shape[0] * raw.shape[1]
    pool = _count(cells, near, total).view(raw.shape[:2]) > 0
    quota = _best_overlaps(predicted, pool, truth).clamp(min=1)
    cheapest = cost.topk(MOST_CLAIMS, largest=False).indices
    within_quota = torch.arange(1, MOST_CLAIMS + 1, device=raw.device) <= quota[:, None]
    wanted, claimed = cells.gather(1, cheapest), near.gather(1, cheapest) & within_quota

    # A contested cell goes to the cheapest of all boxes, whether or not that one claimed it.
    box = torch.arange(len(cells), device=raw.device)[:, None]
    is_cheapest = cost == _least(cells, cost, total)[cells]
    winner = _least(cells, box.where(is_cheapest, len(box)), total)[wanted]
    contested = _count(wanted, claimed, total)[wanted] > 1
    first_claimant = _least(wanted, box.where(claimed, len(box)), total)[wanted]
    return Matches(
        cells=wanted.flatten(),
        boxes=winner.where(contested, box).flatten(),
        positive=(claimed & (box == first_claimant)).flatten(),
    )


def _candidates(boxes: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """[N, CANDIDATES] cells of one image, and which lie within 1.5 strides of the box's centre."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    around = torch.arange(-1, 2, device=boxes.device)
    cells, near, first = [], [], 0
    for stride in STRIDES:
        rows, columns = size[0] // stride, size[1] // stride
        centre = centres[..., None] / stride
        index = centre.floor().long() + around  # [N, 2, 3]: three columns, three rows
        close = ((index + 0.5 - centre).abs() < 1.5) & (index >= 0)
        column, row = index[:, 0, None, :], index[:, 1, :, None]
        found = close[:, 0, None, :] & close[:, 1, :, None] & (column < columns) & (row < rows)
        cells.append((first + row * columns + column).where(found, 0).flatten(1))
        near.append(found.flatten(1))
        first += rows * columns
    return torch.cat(cells, dim=1), torch.cat(near, dim=1)


def _class_cost(raw: Tensor, cells: Tensor, labels: Tensor) -> Tensor:
    """The cross-entropy of √(class · objectness) at `cells` against each box's one-hot label.

    That is a cell's cost against no class at all, with the one term of the label exchanged.
    """
    chance = raw[:, 5:].sigmoid().mul_(raw[:, 4:5].sigmoid()).sqrt_()
    of_label = chance[cells, labels[:, None]]
    # Logarithms stop at -100, as in torch's binary cross-entropy.
    no_class = chance.neg_().add_(1).log_().clamp_(min=-100)
    exchange = of_label.log().clamp(min=-100) - no_class[cells, labels[:, None]]
    return -(no_class.sum(dim=1)[cells] + exchange)


def _best_overlaps(predicted: Tensor, pool: Tensor, truth: Truth) -> Tensor:
    """[N]: the sum of a box's MOST_CLAIMS best IoUs with its image's predictions in the `pool`."""
    width = min(pool.shape[1], CANDIDATES * max(truth.most, 1))  # no image's pool is larger
    pooled_first = pool.byte().argsort(dim=1, descending=True)[:, :width]
    pooled = predicted.where(pool[..., None], 0).transpose(1, 2)
    pooled = pooled.gather(2, pooled_first[:, None].expand(-1, 4, -1))  # [B, 4, width]

    slab = max(1, (PAIRS_ON_CPU if pool.is_cpu else PAIRS_ON_GPU) // width)
    best = [
        iou(boxes[..., None], pooled.index_select(0, images), dim=1).topk(MOST_CLAIMS).values
        for boxes, images in zip(truth.boxes.split(slab), truth.images.split(slab), strict=True)
    ]
    return torch.cat(best).sum(dim=1)


def _count(cells: Tensor, mask: Tensor, total: int) -> Tensor:
    """[total]: how often each cell is named where `mask` holds."""
    return cells.new_zeros(total).scatter_add_(0, cells.flatten(), mask.flatten().long())


def _least(cells: Tensor, values: Tensor, total: int) -> Tensor:
    """[total]: the least of the `values` given for each cell."""
    floats = values.flatten().float()  # MPS has no `amin` of integers; these are exact up to 2²⁴
    least = floats.new_zeros(total)
    least.scatter_reduce_(0, cells.flatten(), floats, "amin", include_self=False)
    return least.to(values.dtype)
