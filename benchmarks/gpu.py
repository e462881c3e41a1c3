"""How close training comes to the device's limit, by what feeds it; and the gain from workers."""

import argparse
import contextlib
import itertools
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torchvision
from torch import Tensor, nn

import feedline as fl
from benchmarks import data, feeds, output
from benchmarks.peers.crops import PillowPhotos
from benchmarks.peers.plain_mosaic import PlainMosaics, collate
from benchmarks.peers.stock import endless
from benchmarks.timing import Feed, rate
from feedline.models.yolox import build_yolox, yolox_loss
from feedline.system.machine import usable_cores

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
CUDA = DEVICE.type == "cuda"
CACHES = {"cache off": 0, "cache warm": feeds.CACHE}
LIMIT = "already on the device"

Batches = Generator[tuple[Any, ...], None, None]  # of uint8 images on the device, then targets


@dataclass(frozen=True)
class Work:
    plan: fl.Plan
    targets: tuple[str, ...]  # the batch's fields that follow the images into `loss`
    stock: Callable[[int], torch.utils.data.DataLoader]  # from the number of workers
    model: Callable[[], nn.Module]
    loss: Callable[..., Tensor]


def classification(small: bool) -> Work:
    root = data.imagenet_sized() if (data.REAL / "flowers").is_dir() else data.synthetic_classes()
    batch_size = 2 if small else 256
    return Work(
        feeds.plan("classify", root, batch_size),
        ("labels",),
        lambda workers: endless(PillowPhotos(root), batch_size, workers, pin_memory=CUDA),
        torchvision.models.resnet50,
        lambda model, images, labels: nn.functional.cross_entropy(model(images / 255), labels),
    )


def detection(small: bool) -> Work:
    root = data.real("coco") if (data.REAL / "coco").is_dir() else data.synthetic_boxes()
    batch_size, side = (2, 256) if small else (32, 640)

    def loss(model: nn.Module, images: Tensor, boxes: list[Tensor], labels: list[Tensor]) -> Tensor:
        raw = model(images.float(), raw=True)
        sums, positives = yolox_loss(raw, (side, side), boxes, labels)
        return sum(sums.values()) / positives.clamp(min=1)

    return Work(
        feeds.plan("detect", root, batch_size, size=side),
        ("boxes", "labels"),
        lambda workers: endless(
            PlainMosaics(root, side), batch_size, workers, pin_memory=CUDA, collate_fn=collate
        ),
        lambda: build_yolox("yolox-s", 80),
        loss,
    )


def from_feedline(work: Work, workers: int, cache: str | int) -> Batches:
    with fl.Loader(work.plan, workers=workers, cache=cache, device=DEVICE) as loader:
        for batch in feeds.batches(loader):
            yield batch.images, *(getattr(batch, field) for field in work.targets)


def from_stock(work: Work, workers: int) -> Batches:
    for images, *targets in work.stock(workers):
        # The detection loss packs its lists of targets, and moves them in one copy.
        moved = (t.to(DEVICE, non_blocking=True) if torch.is_tensor(t) else t for t in targets)
        yield images.to(DEVICE, non_blocking=True).permute(0, 3, 1, 2), *moved


def from_device(work: Work) -> Batches:
    with contextlib.closing(from_feedline(work, 0, 0)) as batches:
        batch = next(batches)
    yield from itertools.repeat(batch)


def training(title: str, work: Work, options: argparse.Namespace) -> dict[str, Any]:
    model = work.model().to(DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)

    def steps(batches: Iterator[tuple[Any, ...]]) -> Feed:
        for images, *targets in batches:
            images = images.contiguous(memory_format=torch.channels_last)
            with torch.autocast(DEVICE.type, torch.bfloat16, enabled=CUDA):
                loss = work.loss(model, images, *targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield len(images)

    workers = options.workers
    sources = {LIMIT: from_device(work), "DataLoader": from_stock(work, workers)}
    for name, cache in CACHES.items():
        sources[f"feedline, {name}"] = from_feedline(work, workers, cache)
    rates = {}
    for name, batches in sources.items():
        with contextlib.closing(batches):
            rates[name] = _measure(steps(batches), workers, options.seconds, rounds=2)
    device = torch.cuda.get_device_name() if CUDA else "the CPU"
    title = f"Training {title} on {device}: batch {work.plan.batch_size}, {workers} workers"
    return output.compare(title, "images/s", rates, dict.fromkeys(list(rates)[1:], LIMIT))


def scaling(options: argparse.Namespace) -> dict[str, Any]:
    counts = [count for count in (1, 2, 4, 8, 16) if count <= usable_cores()]
    rates: dict[str, dict[int, float]] = {}
    works = {"crops": classification(options.small), "mosaics": detection(options.small)}
    for (what, work), (name, cache) in itertools.product(works.items(), CACHES.items()):
        row = rates[f"{what}, {name}"] = {}
        for workers in counts:
            with contextlib.closing(from_feedline(work, workers, cache)) as batches:
                feed = (len(images) for images, *_ in batches)
                (row[workers],) = _measure(feed, workers, options.seconds / 2, rounds=1)
    rows = [(name, *map(output.number, row.values())) for name, row in rates.items()]
    output.table("The loader alone: images/s by workers", ("", *map(str, counts)), rows)
    return rates


def _measure(feed: Feed, workers: int, seconds: float, rounds: int) -> list[float]:
    for _ in range(2 * workers):  # start the workers, fill the cache, let cuDNN choose kernels
        next(feed)
    return [rate(feed, seconds, workers, _clock) for _ in range(rounds)]


def _clock() -> float:
    if CUDA:
        torch.cuda.synchronize()
    return time.perf_counter()


BENCHMARKS: dict[str, output.Benchmark] = {
    "resnet50": lambda options: training("ResNet-50", classification(options.small), options),
    "yolox-s": lambda options: training("YOLOX-s", detection(options.small), options),
    "workers": scaling,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="tiny batches, for a CPU")
    parser.add_argument("--seconds", type=float, default=2, help="the least length of a round")
    parser.add_argument("--workers", type=int, default=max(2, min(16, usable_cores()) - 2))
    torch.backends.cudnn.benchmark = True
    output.run("gpu", BENCHMARKS, parser)
