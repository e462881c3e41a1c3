"""PSNR and SSIM of predicted frames, averaged per record and then over the records."""

from collections import defaultdict
from collections.abc import Sequence
from math import exp, fsum
from typing import Any, NamedTuple

import torch
from torch import Tensor

from feedline.errors import FeedlineError
from feedline.training.task import Summary, loss_figures, means

PERFECT = 100.0  #: dB, for a frame without any error


class Scored(NamedTuple):
    """One sample, which may be only some of its record's `frames`."""

    id: str
    frames: int
    psnr: list[float]  #: per frame
    ssim: list[float]
    losses: dict[str, tuple[float, float]]


def psnr(guess: Tensor, truth: Tensor) -> Tensor:
    """[...], of uint8 [..., 3, H, W]."""
    error = (guess.float() - truth).square().mean((-3, -2, -1))
    return (10 * torch.log10(255**2 / error)).clamp(max=PERFECT)


def ssim(guess: Tensor, truth: Tensor) -> Tensor:
    """[...], of uint8 [..., 3, H, W], as in Wang et al. (2004), averaged over the colours."""
    x, y = guess.float() - 128, truth.float() - 128  # small squares keep the variances precise
    mean_x, mean_y = _blur(x), _blur(y)
    covariance = _blur(x * y) - mean_x * mean_y
    variances = _blur(x * x + y * y) - mean_x**2 - mean_y**2
    mean_x, mean_y = mean_x + 128, mean_y + 128
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    brightness = (2 * mean_x * mean_y + c1) / (mean_x**2 + mean_y**2 + c1)
    return (brightness * (2 * covariance + c2) / (variances + c2)).mean((-3, -2, -1))


def as_bytes(colours: Tensor) -> Tensor:
    """From the range 0 to 1."""
    return (colours.nan_to_num().clamp(0, 1) * 255).round().to(torch.uint8)


def checked_output(output: Any, truth: Tensor) -> Tensor:
    """The model's prediction of `truth`, as float32."""
    if not isinstance(output, Tensor) or output.shape != truth.shape:
        found = list(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise FeedlineError(
            f"The model must return colours from 0 to 1 as {list(truth.shape)}, but gave {found}."
        )
    return output.float()


def prediction(guess: Tensor, truth: Tensor, frame_indices: Tensor) -> dict[str, Any]:
    """The result for one sample's uint8 [T, 3, H, W]."""
    return {
        "frames": guess.movedim(1, -1).contiguous().cpu().numpy(),
        "frame_indices": frame_indices.tolist(),
        "psnr": psnr(guess, truth).mean().item(),
        "ssim": ssim(guess, truth).mean().item(),
    }


def picture_scores(batches: Sequence[Sequence[Scored]]) -> Summary:
    """A record of which some frames are missing was bad, and is left out whole."""
    by_id = defaultdict(list)
    for batch in batches:
        for sample in batch:
            by_id[sample.id].append(sample)
    records, losses = {}, []
    for id_, samples in sorted(by_id.items()):
        if sum(len(sample.psnr) for sample in samples) >= samples[0].frames:
            records[id_] = {
                "psnr": _mean([value for sample in samples for value in sample.psnr]),
                "ssim": _mean([value for sample in samples for value in sample.ssim]),
            }
            losses += [sample.losses for sample in samples]
    if not records:
        return Summary({"samples": 0}, {"records": {}})
    figures = {name: _mean([each[name] for each in records.values()]) for name in ("psnr", "ssim")}
    figures = loss_figures(means(losses)) | figures | {"samples": len(records)}
    return Summary(figures, {"records": records})


def _mean(values: Sequence[float]) -> float:
    return fsum(values) / len(values)


def _blur(planes: Tensor) -> Tensor:
    """A Gaussian of σ 1.5 and 11 taps, where it fits. A convolution could drop to 16 bits."""
    for axis in (-2, -1):
        taps = min(11, planes.shape[axis])
        weights = [exp(-((at - (taps - 1) / 2) ** 2) / (2 * 1.5**2)) for at in range(taps)]
        windows = planes.unfold(axis, taps, 1).unbind(-1)
        planes = torch.zeros_like(windows[0])
        for window, weight in zip(windows, weights, strict=True):
            planes.add_(window, alpha=weight / fsum(weights))
    return planes
