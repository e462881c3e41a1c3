"""What the parts of the benchmark share: data, servers and processes, each made on first use."""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import data, harness, output
from benchmarks.storage import formats
from benchmarks.storage.runner import Runner
from feedline.storage.place import SETTLED
from tests.servers.proxy import Proxy
from tests.servers.seaweed import ABSENT, PUBLIC_BUCKET, Seaweed, find_weed

LATENCY = 0.03  # seconds
Figures = dict[str, float]
UNTIL_EXIT = contextlib.ExitStack()


@functools.cache
def scratch() -> Path:
    return Path(UNTIL_EXIT.enter_context(tempfile.TemporaryDirectory(prefix="feedline-storage-")))


@functools.cache
def written(write: Callable[[Path, int], None], name: str, copies: int) -> Path:
    write(path := scratch() / name, copies)
    os.sync()  # or the disk would be busy during a turn
    time.sleep(SETTLED)  # an index of files that have only just changed is not kept
    return path


def loose(copies: int) -> dict[str, Any]:
    return {"path": written(formats.loose, "loose", copies)}


@functools.cache
def s3() -> tuple[Seaweed, Proxy]:
    if not find_weed():
        sys.exit(ABSENT)
    (folder := scratch() / "server").mkdir()
    server = UNTIL_EXIT.enter_context(contextlib.closing(Seaweed(folder)))
    proxy = UNTIL_EXIT.enter_context(contextlib.closing(Proxy(server.port)))
    proxy.delay(LATENCY)
    os.environ["AWS_ENDPOINT_URL"] = os.environ["S3_ENDPOINT_URL"] = proxy.url
    return server, proxy


@functools.cache
def uploaded(folder: Path) -> str:
    for file in folder.iterdir():
        s3()[0].put(f"{folder.name}/{file.name}", file.read_bytes(), PUBLIC_BUCKET)
    os.sync()
    return f"s3://{PUBLIC_BUCKET}/{folder.name}"


@functools.cache
def slow_disk(folder: Path) -> dict[str, str]:
    """The environment in which `folder` is slow."""
    library, source = scratch() / "slow_disk.so", Path(__file__).with_name("slow_disk.c")
    if not library.exists():
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return {"LD_PRELOAD": str(library), "SLOW_FOLDER": str(folder)}


def start(stack: contextlib.ExitStack, python: Path | None = None, **environment: str) -> Runner:
    """With a new cache folder, unless one is given. Ours have made a batch already."""
    if python and not python.exists():
        sys.exit(f"{python} is missing; `make bench-storage` installs the peers.")
    usual = {"FEEDLINE_CACHE_DIR": new_cache(), "LITDATA_DISABLE_VERSION_CHECK": "1"}
    runner = Runner(python or sys.executable, harness.ENVIRONMENT | usual | environment)
    stack.callback(runner.close)
    if not python:
        runner("ours:imports", source={"path": data.imagenet_sized()})
    return runner


def new_cache() -> str:
    return tempfile.mkdtemp(dir=scratch())


def interleave(turns: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, list[Any]]:
    results: dict[str, list[Any]] = {name: [] for name in turns}
    for _ in range(rounds):
        for name, turn in turns.items():
            results[name].append(turn())
    return results


def compare(title: str, rounds: Mapping[str, list[Figures]], against: Mapping[str, str]) -> Any:
    """Print the medians and their ratios, by the clock and per CPU second."""
    medians = {
        name: {key: median(each[key] for each in figures) for key in figures[0]}
        for name, figures in rounds.items()
    }
    ratios = {
        name: {key: medians[name][key] / medians[other][key] for key in ("rate", "per_cpu")}
        for name, other in against.items()
    }
    rows = []
    for name, figures in rounds.items():
        rates = sorted(each["rate"] for each in figures)
        cells = [output.number(medians[name][key]) for key in ("rate", "with_start", "per_cpu")]
        cells.insert(1, f"{output.number(rates[0])} to {output.number(rates[-1])}")
        by = [f"{ratio:.2f}×" for ratio in ratios.get(name, {}).values()] or ["", ""]
        rows.append([name, *cells, *by, against.get(name, "")])
    header = ["", "images/s", "range", "with the start", "per CPU s", "ratio", "per CPU s", "to"]
    output.table(title, header, rows)
    return {"title": title, "rounds": rounds, "against": against, "ratios": ratios}


def fastest(rounds: Mapping[str, list[Figures]], by: str = "rate") -> str:
    return max(rounds, key=lambda name: median(each[by] for each in rounds[name]))
