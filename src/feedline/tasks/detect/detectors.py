"""The three kinds of model that detection trains, behind one pair of methods."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from feedline.errors import FeedlineError
from feedline.models import yolox
from feedline.models.transformers_detector import QueryDetector
from feedline.tasks.detect.data import DetectBatch
from feedline.training.generators import forked_generators, seed_step
from feedline.training.task import Sums, Task

Found = Sequence[Mapping[str, Tensor]]  #: each image's `boxes`, `scores` and `labels`


class Detector:
    """A model that follows torchvision's convention, but has no class for the background."""

    def __init__(self, model: nn.Module, batch: DetectBatch, **columns: Sequence[Tensor]) -> None:
        """`columns` are what each image's target has besides its `boxes` and `labels`."""
        self._model, self._batch, self._columns = model, batch, columns
        self._images = Task.inputs(model, batch.images)

    def loss(self) -> Sums:
        columns = {"boxes": self._batch.boxes, "labels": self._batch.labels, **self._columns}
        rows = zip(*columns.values(), strict=True)
        targets = [dict(zip(columns, row, strict=True)) for row in rows]
        if self._model.training:
            parts = [self._sums(list(self._images), targets)]
        else:
            parts = list(map(self._sums_alone, self._images, targets))
        return {
            name.removeprefix("loss_"): (torch.stack([p[name] for p in parts]).sum(), len(targets))
            for name in parts[0]
        }

    def _sums_alone(self, image: Tensor, target: dict[str, Tensor]) -> dict[str, Tensor]:
        """An R-CNN draws its proposals at random, and weighs an image by how many it drew.

        So only one image at a time, from a fixed seed, gives the same loss on any number of ranks.
        """
        with _giving_losses(self._model), forked_generators(image.device):
            seed_step(0, image.device)
            return self._sums([image], [target])

    def _sums(self, images: list[Tensor], targets: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        losses = self._model(images, targets)
        if not isinstance(losses, Mapping):
            raise _unconventional("model(images, targets) must return a dict of losses", losses)
        return {name: mean.float() * len(images) for name, mean in losses.items()}

    def find(self) -> Found:
        found = self._model(list(self._images))
        keys = {"boxes", "scores", "labels"}
        if not all(isinstance(each, Mapping) and keys <= each.keys() for each in found):
            raise _unconventional(
                "model(images) must return a dict of boxes, scores and labels for each image", found
            )
        return found


class Yolox(Detector):
    """One forward pass serves both the loss and the detections."""

    def __init__(self, model: nn.Module, batch: DetectBatch) -> None:
        super().__init__(model, batch)
        self._size = batch.images.shape[-2:]
        self._raw = model(self._images, raw=True)

    def loss(self) -> Sums:
        batch = self._batch
        l1 = batch.flags.get("l1_loss", False)
        sums, positives = yolox.yolox_loss(self._raw, self._size, batch.boxes, batch.labels, l1)
        return {name: (total, positives) for name, total in sums.items()}

    def find(self) -> Found:
        return yolox.detections(yolox.decode(self._raw, self._size))


class Queries(Detector):
    """The detections come with the loss, if that is asked for first."""

    _found: Sequence[Tensor] | None = None

    def loss(self) -> Sums:
        targets = list(zip(self._batch.boxes, self._batch.labels, strict=True))
        self._found, terms = self._model(self._images, self._batch.valid, targets)
        return terms

    def find(self) -> Found:
        found = self._found or self._model(self._images, self._batch.valid)
        keys = ("boxes", "scores", "labels")
        return [dict(zip(keys, each, strict=True)) for each in zip(*found, strict=True)]


def detector(model: nn.Module, batch: DetectBatch) -> Detector:
    uncompiled = getattr(model, "_orig_mod", model)
    if isinstance(uncompiled, QueryDetector):
        return Queries(model, batch)
    return (Yolox if isinstance(uncompiled, yolox.YOLOX) else Detector)(model, batch)


@contextlib.contextmanager
def _giving_losses(model: nn.Module) -> Iterator[None]:
    """Training mode for the model's control flow, but not for its norms and dropout layers."""
    switched = [
        module
        for module in model.modules()
        if (module is model or list(module.children())) and not hasattr(module, "running_mean")
    ]
    for module in switched:
        module.training = True
    try:
        yield
    finally:
        for module in switched:
            module.training = False


def _unconventional(rule: str, got: Any) -> FeedlineError:
    return FeedlineError(
        f"As with torchvision's detectors, {rule}; it returned a {type(got).__name__}."
    )
