"""A segmenter's figures, from one confusion matrix at the masks' own size."""

import base64
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional

from feedline.geometry.affine import Affine, Size, bounds, contains
from feedline.media.class_mask import IGNORE
from feedline.targets.original import Original
from feedline.tasks.common.scored import MISTAKES
from feedline.training.task import Summary

LOGITS_AT_ONCE = 1 << 24  #: bounds the memory that a large mask with many classes takes
THUMBNAIL = 256  #: pixels; a prediction is kept at this size, in case it is among the worst


class Compared(NamedTuple):
    """One picture's prediction against its mask."""

    id: str
    cells: NDArray[np.intp]  #: of the confusion matrix, as 256 × truth + guess
    pixels: NDArray[np.int64]  #: in each
    thumbnail: str

    @property
    def wrong(self) -> float:
        off_diagonal = self.cells // 256 != self.cells % 256
        return float(self.pixels[off_diagonal].sum() / max(1, self.pixels.sum()))


def predicted_mask(logits: Tensor, original: Original) -> NDArray[np.uint8]:
    """The best class, from logits [C, H, W] on the canvas; 255 where that showed no picture.

    It has the size of the true mask, or else of the image.
    """
    size: Size = original.size if original.truth is None else original.truth.shape
    to_canvas = Affine.crop(bounds(size), original.size).then(original.matrix)
    canvas = logits.shape[1], logits.shape[2]
    is_all_seen = contains(bounds(canvas), to_canvas.hull(bounds(size)))
    a, b, c, d, e, f = to_canvas.then(Affine(2 / canvas[1], 0, -1, 0, 2 / canvas[0], -1))
    # Clamping to the outer pixels' centres is border padding, which MPS lacks.
    reach = logits.new_tensor([1 - 1 / canvas[1], 1 - 1 / canvas[0]])
    y, x = (torch.arange(side, device=logits.device) + 0.5 for side in size)
    parts = []
    for rows in y[:, None].split(max(1, LOGITS_AT_ONCE // (len(logits) * size[1]))):
        grid = torch.stack([a * x + b * rows + c, d * x + e * rows + f], -1)
        sampled = functional.grid_sample(
            logits[None], grid.clamp(-reach, reach)[None], align_corners=False
        )
        best = sampled[0].max(0).indices.to(torch.uint8)
        parts.append(best if is_all_seen else best.masked_fill(grid.abs().amax(-1) > 1, IGNORE))
    return torch.cat(parts).numpy(force=True)


def compare(id_: str, truth: NDArray[np.uint8], guess: NDArray[np.uint8]) -> Compared:
    matrix = np.bincount((truth.astype(np.uint16) << 8 | guess).ravel(), minlength=1 << 16)
    matrix.reshape(256, 256)[IGNORE] = matrix.reshape(256, 256)[:, IGNORE] = 0
    small, stream = Image.fromarray(guess), io.BytesIO()
    small.thumbnail((THUMBNAIL, THUMBNAIL), Image.Resampling.NEAREST, reducing_gap=None)
    small.save(stream, "PNG")
    cells = np.flatnonzero(matrix)
    return Compared(id_, cells, matrix[cells], base64.b64encode(stream.getvalue()).decode())


def from_thumbnail(text: str) -> NDArray[np.uint8]:
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text))))


def class_shares(mask: NDArray[np.uint8], classes: Sequence[str]) -> dict[str, float]:
    """Of all its pixels, for the classes that it has, the largest first."""
    counts = np.bincount(mask.ravel(), minlength=256)[: len(classes)]
    order = np.argsort(-counts, kind="stable")
    return {classes[n]: float(counts[n] / mask.size) for n in order if counts[n]}


def mask_scores(pictures: Sequence[Compared], classes: Sequence[str]) -> Summary:
    """Means are over the classes that occur in the masks or in the predictions."""
    cells = np.zeros(1 << 16, np.int64)
    for picture in pictures:
        cells[picture.cells] += picture.pixels
    matrix = cells.reshape(256, 256)[: len(classes), : len(classes)]
    hits, actual, guessed = matrix.diagonal(), matrix.sum(1), matrix.sum(0)
    occurs = actual + guessed > 0
    iou = hits / np.maximum(actual + guessed - hits, 1)
    dice = 2 * hits / np.maximum(actual + guessed, 1)
    figures = {
        "miou": iou.sum() / max(1, occurs.sum()),
        "pixel_accuracy": hits.sum() / max(1, matrix.sum()),
        "dice": dice.sum() / max(1, occurs.sum()),
        **{f"iou/{classes[n]}": iou[n] for n in np.flatnonzero(occurs).tolist()},
    }
    rows = zip(
        classes,
        actual,
        hits / np.maximum(guessed, 1),
        hits / np.maximum(actual, 1),
        iou,
        strict=True,
    )
    worst = sorted(pictures, key=lambda picture: (-picture.wrong, picture.id))[:MISTAKES]
    details: dict[str, Any] = {
        "classes": {
            name: {"pixels": int(n), "precision": float(p), "recall": float(r), "iou": float(i)}
            for name, n, p, r, i in rows
        },
        "confusion": [[*pair, int(matrix[*pair])] for pair in np.argwhere(matrix).tolist()],
        "counts": "pixels",
        "mistakes": [{"id": p.id, "wrong": p.wrong, "mask": p.thumbnail} for p in worst if p.wrong],
    }
    return Summary({name: float(value) for name, value in figures.items()}, details)
