"""transformers' detectors, which all answer with a fixed number of queries as DETR does."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from feedline.errors import FeedlineError
from feedline.models.precise_boxes import as_float32

#: Those that see only a picture's valid area, and give boxes as fractions of it.
MASKED = (
    "detr", "conditional_detr", "dab-detr", "deformable_detr", "table-transformer", "lw_detr",
    "rf_detr",
)  # fmt: skip
#: Their loss waits for all other ranks, which may have fewer validation batches.
ONE_RANK = ("lw_detr", "rf_detr")


class QueryDetector(nn.Module):
    """`net` with boxes as xyxy in the pixels of `images`."""

    shared_count = False  # DETR's class term counts queries, and its box term boxes

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net
        self.takes_valid = net.config.model_type in MASKED
        if hasattr(net, "bbox_predictor"):  # under autocast, the sigmoid after it would round boxes
            net.bbox_predictor.register_forward_hook(as_float32)

    def forward(
        self,
        images: Tensor,
        valid: Tensor | None = None,
        targets: Sequence[tuple[Tensor, Tensor]] | None = None,
    ) -> Any:
        """`boxes`, `scores` and `labels` [B, queries, …], best first.

        `valid` [B, 4] is the part of each image that shows a picture. With `targets`, which are
        each image's boxes and labels, the result is those three and the loss's (sum, count) terms.
        """
        height, width = images.shape[-2:]
        corner = images.new_zeros(images.shape[0], 2, dtype=torch.float32)
        extent = corner + torch.tensor([width, height], device=images.device)
        inputs: dict[str, Any] = {"pixel_values": images}
        if self.takes_valid and valid is not None:
            corner, far = (valid + 0.5).floor().split(2, dim=1)
            extent = (far - corner).clamp(min=1)
            inputs = _at_top_left(images, corner.long(), extent.long())
        shift, scale = corner.repeat(1, 2), extent.repeat(1, 2)
        if targets is None:
            return self._found(self.net(**inputs), shift, scale)
        if self.net.config.model_type in ONE_RANK and dist.is_initialized():
            raise FeedlineError(f"{self.net.config.model_type} runs on one rank only.")
        truths = [
            {"class_labels": labels, "boxes": _centred(((boxes - at) / by).clamp(0, 1))}
            for (boxes, labels), at, by in zip(targets, shift, scale, strict=True)
        ]
        output = self.net(**inputs, labels=truths)
        counts = [len(labels) for _, labels in targets]
        return self._found(output, shift, scale), self._terms(output, counts)

    def _found(self, output: Any, shift: Tensor, scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, classes = output.logits.float(), self.net.config.num_labels
        if logits.shape[-1] > classes:  # the last is "no object"
            best, labels = logits.softmax(-1)[..., :-1].max(-1)
            scores, queries = best.topk(logits.shape[1])
            labels = labels.gather(1, queries)
        else:  # a query may stand for several classes
            scores, pairs = logits.sigmoid().flatten(1).topk(logits.shape[1])
            queries, labels = pairs // classes, pairs % classes
        chosen = output.pred_boxes.float().gather(1, queries[..., None].expand(-1, -1, 4))
        centres, sides = chosen.split(2, dim=-1)
        boxes = torch.cat([centres - sides / 2, centres + sides / 2], dim=-1)
        return boxes * scale[:, None] + shift[:, None], scores, labels

    def _terms(self, output: Any, counts: Sequence[int]) -> dict[str, tuple[Tensor, float]]:
        """The library's means over this part of the batch, multiplied back into sums."""
        config, boxes, loss = self.net.config, sum(counts), output.loss.float()
        if output.logits.shape[-1] == config.num_labels:
            return {"loss": (loss * max(boxes, 1), boxes)}
        entropy = sum(term for name, term in output.loss_dict.items() if name.startswith("loss_ce"))
        queries = output.logits.shape[1]
        matched = sum(min(count, queries) for count in counts)
        weight = matched + config.eos_coefficient * (queries * len(counts) - matched)
        return {
            "class": (entropy * weight, weight),
            "box": ((loss - entropy) * max(boxes, 1), boxes),
        }


def _at_top_left(images: Tensor, corner: Tensor, extent: Tensor) -> dict[str, Tensor]:
    """Each picture as the library pads it: at the top left, on zeros, with a mask."""
    height, width = images.shape[-2:]
    ys, xs = (torch.arange(side, device=images.device) for side in (height, width))
    mask = (ys < extent[:, 1:])[:, :, None] & (xs < extent[:, :1])[:, None, :]
    rows = (ys + corner[:, 1:]).clamp(max=height - 1)[:, None, :, None].expand_as(images)
    columns = (xs + corner[:, :1]).clamp(max=width - 1)[:, None, None, :].expand_as(images)
    moved = images.gather(2, rows).gather(3, columns)
    return {"pixel_values": moved * mask[:, None], "pixel_mask": mask.long()}


def _centred(boxes: Tensor) -> Tensor:
    near, far = boxes.split(2, dim=1)
    return torch.cat([(near + far) / 2, far - near], dim=1)
