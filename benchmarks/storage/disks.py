"""The parts that read a mounted disk."""

import argparse
from contextlib import ExitStack
from functools import partial
from statistics import mean
from typing import Any

from benchmarks import data, harness, output, scale
from benchmarks.storage import formats, setting
from benchmarks.storage.runner import Runner
from benchmarks.storage.setting import Figures, compare, interleave, slow_disk, start, written

LOCAL, SLOW = "local disk", "slow disk"
TURNS = 10  # short ones in a round of `archives`, whose rates differ by less than a machine drifts


def one_pass(runner: Runner, source: dict[str, Any], samples: int, **options: Any) -> Figures:
    return runner("ours:passes", source=source, samples=[samples], **options)[0]


def slow(options: argparse.Namespace) -> dict[str, Any]:
    source, count = setting.loose(options.copies), formats.count(options.copies)
    few = {"path": data.imagenet_sized()}  # whose pixels fit any machine's memory
    with ExitStack() as stack:
        runners = {LOCAL: start(stack), SLOW: start(stack, **slow_disk(source["path"]))}
        warm = {LOCAL: runners[LOCAL], SLOW: start(stack, **slow_disk(few["path"]))}
        turns = {
            name: partial(runner, "ours:passes", source=source, samples=[count, count])
            for name, runner in runners.items()
        }
        filled = {"source": few, "samples": [count // 2, 3 * count], "cache": "1GB"}
        turns |= {f"{name}, warm": partial(warm[name], "ours:passes", **filled) for name in warm}
        found = interleave(turns, options.rounds)
    kinds = {"first pass": ("", 0), "second pass": ("", 1), "warm cache": (", warm", 1)}
    rounds = {
        f"{disk}, {kind}": [passes[at] for passes in found[disk + suffix]]
        for kind, (suffix, at) in kinds.items()
        for disk in (LOCAL, SLOW)
    }
    against = {f"{SLOW}, {kind}": f"{LOCAL}, {kind}" for kind in kinds}
    return compare("Loose files, with 5 ms on every open and stat", rounds, against)


def slow_peers(options: argparse.Namespace) -> dict[str, Any]:
    root, count = data.imagenet_sized(), formats.count(options.copies)
    with ExitStack() as stack:
        peers = start(stack, harness.PEERS, **slow_disk(root))
        turns = {
            f"DataLoader, {n} workers": partial(peers, "peers:dataloader", root=root, workers=n)
            for n in (2, 8, 16)
        }
        turns["DALI"] = partial(
            start(stack, harness.PEERS, **slow_disk(root)), "peers:dali", root=root
        )
        source = setting.loose(options.copies)
        ours = start(stack, **slow_disk(source["path"]))
        rounds = interleave(
            turns | {"feedline": partial(one_pass, ours, source, count)}, options.rounds
        )
    against = {"feedline": setting.fastest({name: rounds[name] for name in turns})}
    return compare("Peers on that slow disk", rounds, against)


def listing(options: argparse.Namespace) -> dict[str, Any]:
    root = scale.links(options.files)

    def opening(**environment: str) -> tuple[float, float]:
        with ExitStack() as stack:
            runner = start(stack, **environment)
            return runner("ours:opening", source={"path": root}), runner(
                "ours:opening", source={"path": root}
            )

    found = interleave({LOCAL: opening, SLOW: partial(opening, **slow_disk(root))}, 1)
    seconds = {
        f"{disk}, {when}": [each[at] for each in found[disk]]
        for disk in found
        for at, when in enumerate(("the first time", "again"))
    }
    title = f"Opening {options.files:,} files in {scale.CLASSES:,} folders"
    return output.compare(title, "s", seconds, {})


def archives(options: argparse.Namespace) -> dict[str, Any]:
    copies, loose = options.copies, setting.loose(options.copies)
    sources = {
        "loose files": loose,
        "tar": {"path": written(formats.tar, "photos.tar", copies)},
        "stored zip": {"path": written(formats.stored_zip, "photos.zip", copies)},
        "uncompressed Parquet": {"path": written(formats.parquet, "photos.parquet", copies)},
        "tar shards": {"path": written(formats.tar_shards, "shards", copies)},
        "a dataset of paths": {
            "dataset": "benchmarks.storage.ours:Paths",
            "args": {"root": loose["path"]},
        },
    }
    contenders = {
        name: harness.Contender(
            "storage.ours:later_passes", {"source": source, "samples": formats.count(copies)}
        )
        for name, source in sources.items()
    }
    turns = harness.race(contenders, TURNS * options.rounds, seconds=0.3)
    rates = {
        name: [mean(each[at : at + TURNS]) for at in range(0, len(each), TURNS)]
        for name, each in turns.items()
    }
    against = dict.fromkeys(list(sources)[1:], "loose files")
    return output.compare("On the local disk, after the first pass", "images/s", rates, against)
