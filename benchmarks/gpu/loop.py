"""A bare training loop, with the same model, optimizer and weight average as `fl.train` gets."""

import contextlib
import copy
import pkgutil
import time
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import torch
import torchvision
from torch import Tensor, nn

from benchmarks.timing import Feed, rate
from feedline.models.yolox import build_yolox, yolox_loss

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
CUDA = DEVICE.type == "cuda"
ROUNDS = 3
SGD: dict[str, Any] = {"lr": 1e-4, "momentum": 0.9, "nesterov": True, "weight_decay": 5e-4}
EMA = {"classify": 0, "detect": 0.9998}

Batches = Generator[tuple[Any, ...], None, None]  # of uint8 [B, 3, H, W] on the device, and targets


@dataclass(frozen=True)
class Work:
    task: str
    root: str
    batch_size: int
    side: int
    workers: int
    seconds: float  # the least length of a round

    @property
    def lead_in(self) -> int:
        """Steps that empty the workers' queues, fill the cache and let cuDNN choose kernels."""
        return 4 * self.workers


def bare(settings: dict[str, Any], source: str, **arguments: Any) -> list[float]:
    """Images per second in each round. `source` is "module:name" in this package."""
    torch.backends.cudnn.benchmark = True
    work = Work(**settings)
    batches = pkgutil.resolve_name(f"benchmarks.gpu.{source}")(work, **arguments)
    with contextlib.closing(batches):
        return rates(_steps(work.task, batches), work)


def rates(feed: Feed, work: Work) -> list[float]:
    for _ in range(work.lead_in):
        next(feed)
    return [rate(feed, work.seconds, work.workers, _clock) for _ in range(ROUNDS)]


def _steps(task: str, batches: Batches) -> Feed:
    model = torchvision.models.resnet50() if task == "classify" else build_yolox("yolox-s", 80)
    model.to(DEVICE, memory_format=torch.channels_last)
    loss_of = _cross_entropy if task == "classify" else _yolox_loss
    optimizer = torch.optim.SGD(model.parameters(), **SGD, fused=CUDA)
    weights = [each for each in model.state_dict().values() if each.is_floating_point()]
    average = copy.deepcopy(weights)
    for images, *targets in batches:
        images = images.contiguous(memory_format=torch.channels_last)
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=CUDA):
            loss = loss_of(model, images, *targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if EMA[task]:
            torch._foreach_lerp_(average, weights, 1 - EMA[task])
        yield len(images)


def _cross_entropy(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(model(images / 255), labels)


def _yolox_loss(model: nn.Module, images: Tensor, *targets: list[Tensor]) -> Tensor:
    sums, positives = yolox_loss(model(images.float(), raw=True), images.shape[-2:], *targets)
    return sum(sums.values()) / positives.clamp(min=1)


def _clock() -> float:
    if CUDA:
        torch.cuda.synchronize()
    return time.perf_counter()
