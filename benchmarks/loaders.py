"""The loader's rate beside its peers', on the same work, with two workers each."""

import argparse
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mean, median
from typing import Any

from benchmarks import data, feeds, harness, output
from benchmarks.harness import Contender
from benchmarks.peers.mosaics import coco_as_yolo, coco_as_yolo_outlines

FILLING = [f"feedline, {nth} pass, default cache" for nth in ("first", "second", "third")]
FIRST_OFF = "feedline, first pass, cache off"
SECOND_JOB = "feedline, a second job's first pass, cache off"
OFF, WARM = "feedline, later passes, cache off", "feedline, cache warm"
CACHED_CROPS = "DataLoader + torchvision, cached"
FFCV_JPEG, FFCV_RAW = "FFCV, JPEG", "FFCV, raw"
FFCV_MODES = {FFCV_JPEG: "jpg", FFCV_RAW: "raw"}

Contenders = Mapping[str, Contender]


def imagenet(options: argparse.Namespace) -> dict[str, Any]:
    """As `crops`, and also feedline's first passes, FFCV and the limits."""
    root, sample = data.many_imagenet_sized(), data.imagenet_sized()
    work = {"root": root, "batch_size": 64}
    ours = {
        FILLING[0]: _job("default cache", FILLING, **work),
        FIRST_OFF: _job("cache off", [FIRST_OFF], **work, cache=0),
        SECOND_JOB: _job("cache off", [SECOND_JOB], **work, cache=0, seed=1),
        **_off_and_warm("later_passes", **work),
    }
    limits = {
        "decoding alone": Contender("limits:decoding", work | {"root": sample}),
        "resampling alone": Contender("limits:resampling", work | {"root": sample}),
    }
    peers = {
        **_crop_peers(**work),
        # Fewer photos can only help it, and spare a third copy of the pixels in memory.
        CACHED_CROPS: _peer("crops:torchvision", **work | {"root": sample}, cache=True),
    }
    psnr = {"feedline": feeds.psnr(sample)}
    with tempfile.TemporaryDirectory() as folder:
        ffcv, conversions = _converted(Path(folder), **work)
        title = _crops_title("500 × 375 photos", **work)
        more = argparse.Namespace(rounds=options.rounds * 5 // 3, seconds=options.seconds)
        result = _measure(more, title, "images/s", peers, ours, ffcv | limits)
    if ffcv:
        psnr |= harness.once(_ffcv("psnr", root=sample, modes=FFCV_MODES))
        rows = [
            (name, f"{each['seconds']:.1f}", f"{each['bytes'] / 1e6:,.0f}")
            for name, each in conversions.items()
        ]
        output.table("Converting those photos", ("", "s", "MB"), rows)
    else:
        print("\nFFCV is LEFT OUT, as it is not built here. `make ffcv` shows why.")
    return result | _quality(psnr) | {"conversions": conversions}


def crops(options: argparse.Namespace, what: str, root: Path, batch_size: int) -> dict[str, Any]:
    work: dict[str, Any] = {"root": root, "batch_size": batch_size}
    ours = _off_and_warm("later_passes", **work)
    result = _measure(options, _crops_title(what, **work), "images/s", _crop_peers(**work), ours)
    return result | _quality({"feedline": feeds.psnr(root)})


def dino(options: argparse.Namespace) -> dict[str, Any]:
    work: dict[str, Any] = {"root": data.imagenet_sized(), "batch_size": 16}
    peers = {
        "DataLoader + torchvision": _peer("dino:torchvision", **work),
        "DataLoader + torchvision on Pillow": _peer("dino:pillow", **work),
        **_both("DALI on the CPU", "dino:dali", **work),
    }
    title = (
        "DINO's ten crops: 2 at 224 px and 8 at 96 px, recoloured, of 500 × 375 photos, batch 16"
    )
    ours = _off_and_warm("several_crops", **work)
    usual = ["DataLoader + torchvision on Pillow"]  # as in DINO's own code
    return _measure(options, title, "images/s", peers, ours, also_against=usual)


def mosaics(options: argparse.Namespace) -> dict[str, Any]:
    peers = {
        **_both("YOLOX", "mosaics:yolox", batch_size=16),
        **_both("Ultralytics", "mosaics:ultralytics", root=coco_as_yolo(), batch_size=16),
    }
    title = "Mosaics of COCO: with affine, mixup, HSV and flip, at 640 px, batch 16"
    return _measure(options, title, "images/s", peers, _feedline("detect", data.real("coco"), 16))


def instance_mosaics(options: argparse.Namespace) -> dict[str, Any]:
    work: dict[str, Any] = {"root": coco_as_yolo_outlines(), "batch_size": 16}
    function = "mosaics:ultralytics_masks"
    peers = {
        "Ultralytics, whole masks": _peer(function, whole=True, cache=False, **work),
        **_both("Ultralytics, one map at 160 px", function, whole=False, **work),
    }
    title = "Mosaics with instance masks: those of COCO, with a mask for each object, batch 16"
    ours = _feedline("instances", data.real("coco"), 16)
    return _measure(options, title, "images/s", peers, ours)


def masks(options: argparse.Namespace, what: str, root: Path) -> dict[str, Any]:
    work: dict[str, Any] = {"root": root, "batch_size": 16}
    peers = {
        **_both("DataLoader + Albumentations", "masks:albumentations", **work),
        "DataLoader + torchvision": _peer("masks:torchvision", **work),
    }
    title = f"Crops with {what}: scaled, to 128 px, batch 16"
    return _measure(options, title, "images/s", peers, _feedline("segment", **work))


def clips(options: argparse.Namespace) -> dict[str, Any]:
    work: dict[str, Any] = {"root": data.real("videos"), "batch_size": 4}
    peers = {
        "DataLoader + torchcodec": _peer("clips:torchcodec", **work),
        **_both("DataLoader + OpenCV", "clips:opencv", **work),
    }
    title = "Clips of videos: 8 consecutive frames at 240 × 432, batch 4"
    # A clip's cost varies a hundredfold with its distance from a key frame, so turns are longer.
    longer = argparse.Namespace(rounds=options.rounds, seconds=2 * options.seconds)
    return _measure(longer, title, "clips/s", peers, _feedline("inpaint", **work))


def _crops_title(what: str, root: Path, batch_size: int) -> str:
    sizes = [file.stat().st_size / 1000 for file in data.photos(root)]
    files = f"{len(sizes):,} files of {mean(sizes):,.0f} KB"
    return f"Crops of {what}: {files}, to 224 px, batch {batch_size}"


def _crop_peers(**work: Any) -> Contenders:
    return {
        "DataLoader + Pillow": _peer("crops:pillow", **work),
        "DataLoader + torchvision": _peer("crops:torchvision", **work),
        CACHED_CROPS: _peer("crops:torchvision", **work, cache=True),
        "DALI on the CPU": _peer("crops:dali", **work),
    }


def _converted(
    folder: Path, root: Path, batch_size: int
) -> tuple[dict[str, Contender], dict[str, Any]]:
    """FFCV in each mode and what its conversion took, or nothing if it is not built."""
    contenders, conversions = {}, {}
    for name, mode in FFCV_MODES.items() if harness.is_installed(harness.FFCV) else ():
        file = folder / f"{mode}.beton"
        conversions[name] = harness.once(_ffcv("convert", root=root, file=file, mode=mode))
        contenders[name] = _ffcv("ffcv", file=file, batch_size=batch_size)
    return contenders, conversions


def _ffcv(function: str, **arguments: Any) -> Contender:
    preloaded = harness.ROOT / ".venv-peers/ffcv-libraries/lib/libstdc++.so.6"  # see bench.mk
    environment = harness.ENVIRONMENT | {"LD_PRELOAD": str(preloaded)}
    # Its file's pages are mapped as they are first read.
    return Contender(
        f"peers.converted:{function}", arguments, harness.FFCV, environment, fills_cache=True
    )


def _quality(psnr: Mapping[str, Mapping[Any, float]]) -> dict[str, Any]:
    rows = [(name, *(f"{value:.1f}" for value in each.values())) for name, each in psnr.items()]
    title = "Median PSNR in dB against Pillow, by the centre crop's fraction"
    output.table(title, ("", *map(str, psnr["feedline"])), rows)
    return {"psnr": psnr}


def _peer(function: str, **arguments: Any) -> Contender:
    return Contender(f"peers.{function}", arguments, harness.PEERS)


def _both(name: str, function: str, **work: Any) -> Contenders:
    """A peer without and with a cache of decoded pixels."""
    return {
        name: _peer(function, **work, cache=False),
        f"{name}, cached": _peer(function, **work, cache=True),
    }


def _job(folder: str, passes: list[str], **work: Any) -> Contender:
    return Contender("feeds:job", work | {"passes": passes}, job=folder)


def _feedline(task: str, root: Path, batch_size: int) -> Contenders:
    return _off_and_warm("planned", task=task, root=root, batch_size=batch_size)


def _off_and_warm(feed: str, **work: Any) -> Contenders:
    return {
        OFF: Contender(f"feeds:{feed}", work | {"cache": False}),
        WARM: Contender(f"feeds:{feed}", work | {"cache": True}, fills_cache=True),
    }


def _measure(
    options: argparse.Namespace,
    title: str,
    unit: str,
    peers: Contenders,
    ours: Contenders,
    others: Contenders | None = None,
    also_against: Sequence[str] = (),
) -> dict[str, Any]:
    """Ours against the fastest uncached peer, and a warm cache also against the fastest cached."""
    rates = harness.race({**peers, **ours, **(others or {})}, options.rounds, options.seconds)
    ranked = sorted(peers, key=lambda name: median(rates[name]))
    fastest = {  # the later name wins
        "cached" if peers[name].arguments.get("cache") else "uncached": name for name in ranked
    }
    against = {name: [fastest["uncached"], FFCV_JPEG] for name in rates if "feedline" in name}
    against[WARM] = [fastest["uncached"], fastest.get("cached"), FFCV_RAW]
    against = {
        name: [each for each in (*names, *also_against) if each in rates]
        for name, names in against.items()
    }
    return output.compare(title, unit, rates, against) | {"fastest": fastest}


WORKS: dict[str, output.Benchmark] = {
    "imagenet": imagenet,
    "flowers": lambda options: crops(options, "the flowers", data.real("flowers"), 64),
    # A batch of 64 would take a peer most of a turn.
    "large": lambda options: crops(options, "12-megapixel photos", data.twelve_megapixels(), 16),
    "dino": dino,
    "mosaics": mosaics,
    "instance-mosaics": instance_mosaics,
    "masks": lambda options: masks(options, "colour masks", data.real("dubai")),
    "grey-masks": lambda options: masks(options, "grey masks", data.dubai_in_grey()),
    "clips": clips,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="imagenet gets two thirds more")
    parser.add_argument("--seconds", type=float, default=2, help="the least length of a turn")
    output.run("loaders", WORKS, parser, only_by_name=("flowers", "masks"))
