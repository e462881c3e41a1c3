"""What the trainer needs to know about a task."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import fsum
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from feedline.errors import FeedlineError

#: Named (sum, count) pairs. A figure is its sum over its count, each added up over all ranks.
Sums = Mapping[str, tuple[Tensor, Tensor | float]]

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Summary(NamedTuple):
    """The outcome of an evaluation."""

    figures: dict[str, float]
    details: dict[str, Any]  #: for the report; anything that JSON can hold


class Task:
    """The model side of a task. A subclass needs only `loss`, and is made without arguments."""

    #: The built-in task whose batches this one trains on.
    data: ClassVar[str] = "classify"
    #: The validation figure that decides what is best. Losses and errors are best when low.
    monitor: ClassVar[str] = "loss"
    #: The flags that a stage may give, with their types. None allows any.
    flags: ClassVar[Mapping[str, Any] | None] = None
    #: Whether all of `loss`'s terms have the same count. If not, `micro_batch` costs an extra
    #: forward pass, to learn the counts before the gradients are added together.
    shared_count: ClassVar[bool] = False

    #: The names of the classes, and each one's number of training records where that is known.
    classes: Sequence[str] = ()
    class_counts: Sequence[int] = ()

    def loss(self, model: nn.Module, batch: Any) -> Sums:
        """The terms of the loss, which is the total of each one's sum / count."""
        raise FeedlineError(f"{type(self).__name__} must define loss(self, model, batch).")

    def metrics(self, model: nn.Module, batch: Any) -> Sums:
        """Further figures for validation."""
        return {}

    def predict(self, model: nn.Module, batch: Any) -> list[dict[str, Any]]:
        """One result per sample, of things that JSON can hold."""
        raise FeedlineError(f"{type(self).__name__} must define predict(self, model, batch).")

    def defaults(self, model: str | None, batch_size: int) -> dict[str, Any]:
        """Training keys, and `model`, as in a plan, for a plan that leaves them out."""
        return {}

    def observe(self, model: nn.Module, batch: Any) -> Any:
        """What `summarise` needs of one validation batch, on the host and picklable."""
        return as_floats(self.loss(model, batch)), as_floats(self.metrics(model, batch))

    def summarise(self, observations: Sequence[Any]) -> Summary:
        """The figures over all ranks' observations, which come in no particular order."""
        losses, metrics = zip(*observations, strict=True)
        return Summary(loss_figures(means(losses)) | means(metrics), {})

    @staticmethod
    def inputs(model: nn.Module, images: Tensor) -> Tensor:
        """uint8 [..., 3, H, W] as floats, normalised by the model's `mean` and `std`."""
        mean, std = normalisation(model)
        if isinstance(mean, Tensor) or isinstance(std, Tensor):
            scale, shift = scale_and_shift(mean, std, images.device)
        else:
            scale, shift = _cached_scale_and_shift(mean, std, images.device)
        if not _is_channels_last(model):  # such a model may `view` what it computes
            images = images.contiguous()
        return (
            torch.addcmul(shift, images, scale)
            if images.is_cuda
            else images.float().mul_(scale).add_(shift)
        )


def normalisation(model: nn.Module) -> tuple[Any, Any]:
    """The model's own `mean` and `std`, or timm's for it, or ImageNet's: tuples or tensors."""
    published = getattr(model, "pretrained_cfg", None) or {}

    def find(name: str, usual: Any) -> Any:
        value = getattr(model, name, None)
        if value is None or callable(value):  # a layer may have that name, as in a VAE
            value = published.get(name, usual)
        return value if isinstance(value, Tensor | int | float) else tuple(map(float, value))

    return find("mean", IMAGENET_MEAN), find("std", IMAGENET_STD)


def scale_and_shift(mean: Any, std: Any, device: torch.device) -> tuple[Tensor, Tensor]:
    """From bytes to normalised floats, for images [..., 3, H, W]."""
    mean, std = (torch.as_tensor(v, device=device).float().reshape(-1, 1, 1) for v in (mean, std))
    return 1 / (255 * std), -mean / std


# Making them anew would copy to the device, and so wait for it, on every step.
_cached_scale_and_shift = lru_cache(maxsize=32)(scale_and_shift)


def is_best_low(figure: str) -> bool:
    words = re.split("[^a-z]+", figure.rpartition("/")[2].lower())
    return not {"loss", "error", "mae", "mse", "rmse"}.isdisjoint(words)


def as_floats(sums: Sums) -> dict[str, tuple[float, float]]:
    return {name: (float(total), float(count)) for name, (total, count) in sums.items()}


def means(batches: Sequence[Mapping[str, Sequence[float]]]) -> dict[str, float]:
    """Each name's total sum over its total count, whatever the order of the batches."""
    pairs = defaultdict(list)
    for batch in batches:
        for name, pair in batch.items():
            pairs[name].append(pair)
    return {
        name: _total(p[0] for p in ps) / (_total(p[1] for p in ps) or 1)
        for name, ps in pairs.items()
    }


def loss_figures(terms: Mapping[str, float]) -> dict[str, float]:
    """`loss`, and `loss_<name>` for each term if there are several."""
    parts = {f"loss_{name}": value for name, value in terms.items()} if len(terms) > 1 else {}
    return {"loss": sum(terms.values()), **parts}


def _total(values: Any) -> float:
    try:
        return fsum(values)
    except (ValueError, OverflowError):  # infinities of both signs
        return float("nan")


def _is_channels_last(model: nn.Module) -> bool:
    kernel = next((p for p in model.parameters() if p.ndim == 4 and p.shape[1] > 1), None)
    return kernel is not None and not kernel.is_contiguous()
