"""The loader's rate beside its peers', on the same work, with two workers each."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from statistics import mean, median
from typing import Any

from benchmarks import data, output
from benchmarks.harness import Contender, race
from benchmarks.peers.mosaics import coco_as_yolo
from benchmarks.quality import psnr_by_fraction

OFF, WARM = "feedline, cache off", "feedline, cache warm"


def crops(options: argparse.Namespace, what: str, root: Path, batch_size: int) -> dict[str, Any]:
    work = {"root": root, "batch_size": batch_size}
    peers = {
        "DataLoader + Pillow": _peer("crops:pillow", **work),
        "DataLoader + torchvision": _peer("crops:torchvision", **work),
        "DALI": _peer("crops:dali", **work),
    }
    limits = {
        "decoding alone": Contender("limits:decoding", work),
        "resampling alone": Contender("limits:resampling", work),
    }
    kilobytes = mean(file.stat().st_size for file in data.photos(root)) / 1000
    title = f"Crops of {what}: {kilobytes:,.0f} KB a file, to 224 px, batch {batch_size}"
    result = _measure(options, title, "images/s", peers, _feedline("classify", **work) | limits)
    psnr = psnr_by_fraction(root)
    figures = ", ".join(f"{value:.1f} dB at {fraction}" for fraction, value in psnr.items())
    print(f"\nMedian PSNR against Pillow, by the centre crop's fraction: {figures}")
    return result | {"psnr": psnr}


def dino(options: argparse.Namespace) -> dict[str, Any]:
    work: dict[str, Any] = {"root": data.imagenet_sized(), "batch_size": 16}
    peers = {
        "DataLoader + torchvision": _peer("dino:torchvision", **work),
        "DataLoader + torchvision on Pillow": _peer("dino:pillow", **work),
        "DALI": _peer("dino:dali", **work),
    }
    title = (
        "DINO's ten crops: 2 at 224 px and 8 at 96 px, recoloured, of 500 × 375 photos, batch 16"
    )
    return _measure(options, title, "images/s", peers, _off_and_warm("several_crops", **work))


def mosaics(options: argparse.Namespace) -> dict[str, Any]:
    peers = {}
    for cache, suffix in ((False, ""), (True, ", cached")):
        work: dict[str, Any] = {"batch_size": 16, "cache": cache}
        peers[f"YOLOX{suffix}"] = _peer("mosaics:yolox", **work)
        peers[f"Ultralytics{suffix}"] = _peer("mosaics:ultralytics", root=coco_as_yolo(), **work)
    title = "Mosaics of COCO: with affine, mixup, HSV and flip, at 640 px, batch 16"
    return _measure(options, title, "images/s", peers, _feedline("detect", data.real("coco"), 16))


def masks(options: argparse.Namespace, what: str, root: Path) -> dict[str, Any]:
    work: dict[str, Any] = {"root": root, "batch_size": 16}
    peers = {
        "DataLoader + Albumentations": _peer("masks:albumentations", **work),
        "DataLoader + torchvision": _peer("masks:torchvision", **work),
    }
    title = f"Crops with {what}: scaled, to 128 px, batch 16"
    return _measure(options, title, "images/s", peers, _feedline("segment", **work))


def clips(options: argparse.Namespace) -> dict[str, Any]:
    work: dict[str, Any] = {"root": data.real("videos"), "batch_size": 4}
    peers = {"DataLoader + torchcodec": _peer("clips:torchcodec", **work)}
    title = "Clips of videos: 8 consecutive frames at 240 × 432, batch 4"
    # A clip's cost varies a hundredfold with its distance from a key frame, so turns are longer.
    longer = argparse.Namespace(rounds=options.rounds, seconds=3 * options.seconds)
    return _measure(longer, title, "clips/s", peers, _feedline("inpaint", **work))


def _peer(function: str, **arguments: Any) -> Contender:
    return Contender(f"peers.{function}", arguments, peer_environment=True)


def _feedline(task: str, root: Path, batch_size: int) -> dict[str, Contender]:
    return _off_and_warm("planned", task=task, root=root, batch_size=batch_size)


def _off_and_warm(feed: str, **work: Any) -> dict[str, Contender]:
    return {
        OFF: Contender(f"feeds:{feed}", work | {"cache": False}),
        WARM: Contender(f"feeds:{feed}", work | {"cache": True}, fills_cache=True),
    }


def _measure(
    options: argparse.Namespace,
    title: str,
    unit: str,
    peers: dict[str, Contender],
    ours: Mapping[str, Contender],
) -> dict[str, Any]:
    """A warm cache is held against the fastest peer; the rest, against the fastest uncached."""
    rates = race({**peers, **ours}, options.rounds, options.seconds)
    ranked = sorted(peers, key=lambda name: median(rates[name]), reverse=True)
    uncached = next(name for name in ranked if not peers[name].arguments.get("cache"))
    against = dict.fromkeys(ours, uncached) | {WARM: ranked[0]}
    return output.compare(title, unit, rates, against)


WORKS: dict[str, output.Benchmark] = {
    "flowers": lambda options: crops(options, "the flowers", data.real("flowers"), 64),
    "imagenet": lambda options: crops(options, "500 × 375 photos", data.imagenet_sized(), 64),
    # A batch of 64 would take a peer longer than a whole turn.
    "large": lambda options: crops(options, "12-megapixel photos", data.twelve_megapixels(), 16),
    "dino": dino,
    "mosaics": mosaics,
    "masks": lambda options: masks(options, "colour masks", data.real("dubai")),
    "grey-masks": lambda options: masks(options, "grey masks", data.dubai_in_grey()),
    "clips": clips,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.25, help="the least length of a turn")
    output.run("loaders", WORKS, parser)
