"""The parts that read shards from S3: SeaweedFS, behind a proxy that adds 30 ms."""

import argparse
import shutil
import tarfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks import harness, output
from benchmarks.storage import formats, setting
from benchmarks.storage.disks import one_pass
from benchmarks.storage.measuring import BATCH, cpu_seconds
from benchmarks.storage.setting import Figures, compare, fastest, interleave, start, uploaded

#: The function in `peers`, the environment, and whether it needs a format of its own.
PEERS = {
    "WebDataset": ("webdataset", "webdataset", False),
    "Mosaic Streaming": ("mosaic", "mosaicml-streaming", True),
    "LitData": ("litdata", "litdata", True),
    "s3torchconnector": ("s3torchconnector", "s3torchconnector", False),
}
STEP = 543_210


def streaming(options: argparse.Namespace) -> dict[str, Any]:
    source, count = {"path": uploaded(_shards(options))}, formats.count(options.copies)
    turns: dict[str, Callable[[], Figures]] = {}
    trials: dict[str, list[Figures]] = {}
    costs = {}
    with ExitStack() as stack:
        ours = start(stack)
        indexing = _counted(lambda: {"seconds": ours("ours:opening", source=source)})
        costs["feedline, indexing the tars"] = indexing["seconds"]
        for name in options.peers:
            turn, seconds = _peer(stack, name, options)
            if seconds:
                costs[f"{name}, converting on the local disk"] = seconds
            tried = {f"{name}, {n} workers": partial(turn, workers=n) for n in options.workers}
            trials |= (found := interleave(tried, 1))
            turns[fastest(found)] = tried[fastest(found)]
        first_passes: list[Figures] = []

        def second_pass() -> Figures:
            first, second = ours("ours:passes", source=source, samples=[count, count])
            first_passes.append(first)
            return second

        turns["feedline"] = partial(_counted, second_pass, passes=2)
        rounds = interleave(turns, options.rounds)
    compare("Finding each peer's best number of workers", trials, {})
    peers = {name: each for name, each in rounds.items() if name != "feedline"}
    title = f"{count:,} photos in {formats.SHARDS} shards on S3, with nothing cached"
    both = rounds | {"feedline, first pass": first_passes}
    result = compare(title, both, dict.fromkeys(list(both)[-2:], fastest(peers)))
    cheapest = fastest(trials | peers, by="per_cpu")
    pair = {cheapest: (trials | peers)[cheapest], "feedline": rounds["feedline"]}
    result["per_cpu"] = compare(
        "Against the peer that uses least CPU", pair, {"feedline": cheapest}
    )
    keys = ("requests", "server_cpu", "proxy_cpu")
    rows = [
        [name, *(output.number(each[-1][key]) for key in keys)] for name, each in rounds.items()
    ]
    rows.append(["feedline, indexing", *(output.number(indexing[key]) for key in keys)])
    output.table("What a pass asks for", ["", "requests", "server's CPU s", "proxy's CPU s"], rows)
    output.table("Before the first pass", ["", "s"], [[k, f"{v:.1f}"] for k, v in costs.items()])
    return result | {"trials": trials, "indexing": indexing, "seconds_before": costs}


def second_job(options: argparse.Namespace) -> dict[str, Any]:
    source, count = {"path": uploaded(_shards(options))}, formats.count(options.copies)
    cache, (_, proxy) = setting.new_cache(), setting.s3()
    with ExitStack() as stack:
        one_pass(start(stack, FEEDLINE_CACHE_DIR=cache), source, count, disk_cache="20GB")
    with ExitStack() as stack:
        runner = start(stack, FEEDLINE_CACHE_DIR=cache)

        def second_pass(source: dict[str, Any], **options: Any) -> Figures:
            return runner("ours:passes", source=source, samples=[count, count], **options)[1]

        turns = {
            "loose files": partial(second_pass, setting.loose(options.copies)),
            "S3, a second job": partial(second_pass, source, disk_cache="20GB"),
        }
        proxy.forget()
        rounds = interleave(turns, options.rounds)
    result = compare("With the disk cache", rounds, {"S3, a second job": "loose files"})
    reads, every = len(proxy.requests("GET")), len(proxy.requests())
    print(f"\nIn {options.rounds} jobs there were {every} requests, of which {reads} were reads.")
    return result | {"requests": every, "reads": reads}


def resuming(options: argparse.Namespace) -> dict[str, Any]:
    source = {"path": uploaded(folder := _shards(options))}
    cache, (_, proxy) = setting.new_cache(), setting.s3()
    with ExitStack() as stack:  # the index is made first; the local shards have the same ids
        runner = start(stack, FEEDLINE_CACHE_DIR=cache)
        runner("ours:opening", source=source)
        count = formats.count(options.copies) // BATCH
        steps = runner("ours:ids", source={"path": folder}, step=STEP, steps=count)
    ahead = {id_: at for at, ids in reversed(list(enumerate(steps))) for id_ in ids}
    ids = {}
    for shard in folder.iterdir():
        with tarfile.open(shard) as archive:
            ids |= {(shard.name, m.offset_data): f"{shard.name}/{m.name[:-4]}" for m in archive}
    seconds, reads, furthest, others = [], [], [], []
    for _ in range(options.rounds):
        with ExitStack() as stack:
            runner = start(stack, FEEDLINE_CACHE_DIR=cache)
            proxy.forget()
            seconds.append(runner("ours:resuming", source=source, step=STEP))
        read = [ids.get((Path(each.path).name, each.offset)) for each in proxy.requests("GET")]
        reads.append(len(read))
        found = [ahead[key] for id_ in read if (key := f"photos:{id_}") in ahead]
        furthest.append(max(found) + 1)
        others.append(len(read) - len(found))
    title = f"From opening the shards on S3 to the batch of step {STEP:,}, given the index"
    result = output.compare(title, "s", {"feedline": seconds}, {})
    print(
        f"\nAt most {max(reads)} reads: of records in the next {max(furthest)} steps, and "
        f"{max(others)} of anything else. A pass has {len(steps)} steps."
    )
    return result | {"reads": reads, "steps_read": furthest, "other_reads": others}


def _shards(options: argparse.Namespace) -> Path:
    return setting.written(formats.tar_shards, "shards", options.copies)


def _peer(
    stack: ExitStack, name: str, options: argparse.Namespace
) -> tuple[Callable[..., Figures], float]:
    """Its turn, given `workers`, and the seconds that converting took."""
    function, environment, convert = PEERS[name]
    runner = start(stack, harness.ROOT / ".venv-peers/s3" / environment / "bin/python")
    where: dict[str, Any]
    if convert:
        folder = setting.scratch() / function
        seconds = runner("formats:converted", name=function, path=folder, copies=options.copies)
        where = {"url": uploaded(folder)}
        shutil.rmtree(folder)
    else:
        url, seconds = uploaded(_shards(options)), 0.0
        url = url.replace("s3:/", setting.s3()[1].url) if name == "WebDataset" else url
        where = {"urls": [f"{url}/{file.name}" for file in sorted(_shards(options).iterdir())]}
    call = partial(runner, f"peers:{function}", samples=formats.count(options.copies), **where)
    return lambda workers: _counted(partial(call, workers=workers)), seconds


def _counted(turn: Callable[[], Figures], passes: int = 1) -> Figures:
    """With what each of its `passes` cost the server."""
    server, proxy = setting.s3()
    processes = {
        "server_cpu": psutil.Process(server.process.pid),
        "proxy_cpu": psutil.Process(proxy.pid),
    }
    proxy.forget()
    before = {name: cpu_seconds(process) for name, process in processes.items()}
    figures = turn()
    used = {name: cpu_seconds(process) - before[name] for name, process in processes.items()}
    used["requests"] = len(proxy.requests())
    return figures | {name: amount / passes for name, amount in used.items()}
