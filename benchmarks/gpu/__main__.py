"""How close training comes to the device's limit, by what feeds it; and the gain from workers."""

import argparse
import itertools
from collections.abc import Mapping
from dataclasses import asdict, replace
from statistics import median
from typing import Any

import torch

from benchmarks import data, feeds, harness, output
from benchmarks.gpu import ours
from benchmarks.gpu.loop import CUDA, Work
from benchmarks.harness import Contender
from benchmarks.peers.mosaics import coco_as_yolo
from feedline.system.machine import usable_cores

CACHES = {"cache off": 0, "cache warm": feeds.CACHE}
LIMIT = "already on the device"
# Every contender sees the GPU, and the peers' environment finds the YOLOX that all of them train.
ENVIRONMENT = {"PYTHONPATH": str(harness.ROOT / "src")} | {
    name: value for name, value in harness.ENVIRONMENT.items() if name != "CUDA_VISIBLE_DEVICES"
}


def classification(options: argparse.Namespace) -> Work:
    root = data.imagenet_sized() if (data.REAL / "flowers").is_dir() else data.synthetic_classes()
    batch_size = 2 if options.small else 256
    return Work("classify", str(root), batch_size, 224, options.workers, options.seconds)


def detection(options: argparse.Namespace) -> Work:
    root = data.real("coco") if (data.REAL / "coco").is_dir() else data.synthetic_boxes()
    batch_size, side = (2, 256) if options.small else (32, 640)
    return Work("detect", str(root), batch_size, side, options.workers, options.seconds)


def resnet50(options: argparse.Namespace) -> dict[str, Any]:
    work = classification(options)
    peers = {
        "DataLoader + Pillow": _bare(work, "peers:pillow"),
        "DataLoader + torchvision": _bare(work, "peers:torchvision", cache=False),
        "DataLoader + torchvision, cached": _bare(work, "peers:torchvision", cache=True),
        f"DALI on the {'GPU' if CUDA else 'CPU'}": _installed_apart(_bare(work, "peers:dali")),
    }
    return _training("ResNet-50", work, peers)


def yolox_s(options: argparse.Namespace) -> dict[str, Any]:
    work = detection(options)
    peers = {"DataLoader + OpenCV": _bare(work, "peers:opencv")}
    if (data.REAL / "coco").is_dir():
        for suffix, cache in (("", False), (", cached", True)):
            peer = _bare(work, "peers:ultralytics", root=coco_as_yolo(), cache=cache)
            peers[f"DataLoader + Ultralytics{suffix}"] = _installed_apart(peer)
    else:
        print("\nUltralytics is LEFT OUT, as it needs the real COCO sample.")
    return _training("YOLOX-s", work, peers)


def scaling(options: argparse.Namespace) -> dict[str, Any]:
    counts = [count for count in (1, 2, 4, 8, 16) if count <= usable_cores()]
    works = {"crops": classification(options), "mosaics": detection(options)}
    rates = {
        f"{what}, {name}": {
            count: median(ours.alone(replace(work, workers=count, seconds=work.seconds / 3), cache))
            for count in counts
        }
        for (what, work), (name, cache) in itertools.product(works.items(), CACHES.items())
    }
    rows = [(name, *map(output.number, row.values())) for name, row in rates.items()]
    output.table("The loader alone: images/s by workers", ("", *map(str, counts)), rows)
    return rates


def _training(model: str, work: Work, peers: Mapping[str, Contender]) -> dict[str, Any]:
    contenders = {LIMIT: _bare(work, "ours:on_device"), **peers}
    for name, cache in CACHES.items():
        contenders[f"fl.Loader, {name}"] = _bare(work, "ours:loader", cache=cache)
        contenders[f"fl.train, {name}"] = _contender("ours:trainer", work, cache=cache)
    rates = {}
    for name, contender in contenders.items():
        if contender.python == harness.PEERS and not harness.is_installed(harness.PEERS):
            print(
                f"\n{name} is LEFT OUT, as the peers are not installed; `make bench-gpu` does so."
            )
        else:
            rates[name] = harness.once(contender)
    device = torch.cuda.get_device_name() if CUDA else "the CPU"
    title = f"Training {model} on {device}: batch {work.batch_size}, {work.workers} workers"
    return output.compare(title, "images/s", rates, dict.fromkeys(list(rates)[1:], LIMIT))


def _bare(work: Work, source: str, **arguments: Any) -> Contender:
    return _contender("loop:bare", work, source=source, **arguments)


def _contender(function: str, work: Work, **arguments: Any) -> Contender:
    arguments |= {"settings": asdict(work)}
    return Contender(f"gpu.{function}", arguments, environment=ENVIRONMENT)


def _installed_apart(contender: Contender) -> Contender:
    return replace(contender, python=harness.PEERS)


BENCHMARKS: dict[str, output.Benchmark] = {
    "resnet50": resnet50,
    "yolox-s": yolox_s,
    "workers": scaling,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="tiny batches, for a CPU")
    parser.add_argument("--seconds", type=float, default=4, help="the least length of a round")
    parser.add_argument("--workers", type=int, default=max(2, min(16, usable_cores()) - 2))
    output.run("gpu", BENCHMARKS, parser)
