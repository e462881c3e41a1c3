"""What grows with the data or the length of a run, and what must not."""

import argparse
import contextlib
import functools
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from PIL import Image

import feedline as fl
from benchmarks import feeds, output
from benchmarks.timing import WORKERS
from feedline.storage.place import SETTLED

CLASSES = 1000
SCRATCH = tempfile.TemporaryDirectory(prefix="feedline-scale-")  # removed at exit
INDEXES = Path(SCRATCH.name, "cache")


@functools.cache
def links(count: int) -> Path:
    """Class folders with `count` files, which are hard links to one small JPEG for each class."""
    root = Path(SCRATCH.name, str(count))
    for label in range(CLASSES):
        folder = root / "train" / f"n{label:08}"
        folder.mkdir(parents=True)
        first, *others = (f"{folder}/n{label:08}_{i}.jpg" for i in range(count // CLASSES))
        Image.new("RGB", (48, 48), (label % 256, 90, 160)).save(first)
        for name in others:
            os.link(first, name)
    time.sleep(SETTLED)  # an index of folders that have only just changed is not kept
    return root


@contextlib.contextmanager
def running(files: int, batch_size: int) -> Iterator[Iterator[Any]]:
    plan = feeds.plan("classify", links(files), batch_size, size=32)
    with fl.Loader(plan, workers=WORKERS, cache=0) as loader:
        yield feeds.batches(loader)


def opening(options: argparse.Namespace) -> dict[str, Any]:
    links(options.files)
    seconds = {}
    shutil.rmtree(INDEXES, ignore_errors=True)
    for name in ("the first time", "again"):
        start = time.perf_counter()
        with running(options.files, 64) as batches:
            next(batches)
            seconds[name] = time.perf_counter() - start
    return _show(f"From opening {options.files:,} files to the first batch", "s", seconds)


def index(options: argparse.Namespace) -> dict[str, Any]:
    megabytes = {}
    for files in (CLASSES, options.files):
        with running(files, 64) as batches:
            _take(batches, 1000)
            private = max(map(_private, psutil.Process().children(recursive=True)))
            megabytes[f"with {files:,} files"] = private
    few, many = megabytes.values()
    megabytes["for the index"] = many - few
    return _show("A worker's private memory after 1,000 steps", "MB", megabytes)


def growth(options: argparse.Namespace) -> dict[str, Any]:
    megabytes, stride = {}, options.steps // 10
    with running(options.files, 8) as batches:
        for step in range(stride, options.steps + 1, stride):
            _take(batches, stride)
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            megabytes[f"step {step:,}"] = sum(map(_private, processes))
    return _show("The private memory of a loader and its workers", "MB", megabytes)


def ids(options: argparse.Namespace) -> dict[str, Any]:
    ranks, repeats = 1024, 200
    times: dict[str, list[float]] = {}
    with fl.Loader(range(10**9), batch_size=64 * ranks, rank=517, world_size=ranks) as loader:
        for _, step in itertools.product(range(5), (0, 10**7)):
            start = time.perf_counter()
            for each in range(step, step + repeats):
                loader.ids(each)
            seconds = time.perf_counter() - start
            times.setdefault(f"step {step:,}", []).append(seconds / repeats * 1e6)
    title = "The 64 ids of one rank of 1,024, from a billion records"
    return output.compare(title, "µs", times, {"step 10,000,000": "step 0"})


def _take(batches: Iterator[Any], count: int) -> None:
    for _ in range(count):
        next(batches)


def _private(process: psutil.Process) -> float:
    return process.memory_full_info().uss / 1e6


def _show(title: str, unit: str, figures: dict[str, float]) -> dict[str, Any]:
    output.table(title, ("", unit), [(name, f"{value:,.1f}") for name, value in figures.items()])
    return {"title": title, "unit": unit, "figures": figures}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1_280_000)
    parser.add_argument("--steps", type=int, default=50_000)
    os.environ["FEEDLINE_CACHE_DIR"] = str(INDEXES)
    output.run("scale", {"open": opening, "index": index, "growth": growth, "ids": ids}, parser)
