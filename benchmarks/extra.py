"""Waits, resuming, the drop-in loader, the trainer's step, and whole training runs."""

import argparse
from statistics import median
from typing import Any

from benchmarks import data, output, training, waits
from benchmarks.harness import PEERS, Contender, race, repeat


def boundaries(options: argparse.Namespace) -> dict[str, Any]:
    figures = waits.at_boundaries(data.real("flowers"), step_seconds=0.06)
    against = {name: waits.ORDINARY for name in figures if name != waits.ORDINARY}
    return output.compare("The wait for a batch, between steps of 60 ms", "ms", figures, against)


def resume(options: argparse.Namespace) -> dict[str, Any]:
    work = {"root": data.real("flowers"), "records": 1_280_000, "batch_size": 64, "step": 15_000}
    peers = {
        "StatefulDataLoader": Contender("peers.resuming:stateful_dataloader", work, PEERS),
        "Grain": Contender("peers.resuming:grain", work, PEERS),
    }
    seconds = repeat(peers | {"feedline": Contender("waits:after_resume", work)}, options.rounds)
    fastest = min(peers, key=lambda name: median(seconds[name]))
    title = "To the first batch after resuming at step 15,000 of an epoch's 20,000"
    return output.compare(title, "s", seconds, {"feedline": fastest})


def drop_in(options: argparse.Namespace) -> dict[str, Any]:
    work = {"root": data.real("flowers"), "batch_size": 64}
    contenders = {
        "DataLoader": Contender("peers.crops:pillow", work),
        "feedline": Contender("feeds:drop_in", work),
    }
    rates = race(contenders, options.rounds, options.seconds)
    title = "The same Dataset: Pillow crops of the flowers, batch 64"
    return output.compare(title, "images/s", rates, {"feedline": "DataLoader"})


def step(options: argparse.Namespace) -> dict[str, Any]:
    bare, ours = training.step_rates(pairs=12 * options.rounds)
    rates = {"a bare loop": bare, "feedline": ours}
    title = "The trainer's step: ResNet-18 at 32 px, batch 32, from memory"
    return output.compare(title, "steps/s", rates, {"feedline": "a bare loop"})


def flowers(options: argparse.Namespace) -> dict[str, Any]:
    work = {"plan": training.example("flowers", data.real("flowers"), options.fraction)}
    return _whole_runs("flowers", "a stock loop", Contender("peers.training:stock_loop", work))


def bccd(options: argparse.Namespace) -> dict[str, Any]:
    work = {"plan": training.example("bccd", data.real("bccd"), options.fraction)}
    return _whole_runs("BCCD", "YOLOX", Contender("peers.training:yolox_loop", work, PEERS))


def _whole_runs(what: str, name: str, peer: Contender) -> dict[str, Any]:
    seconds = repeat({name: peer, "feedline": Contender("training:whole_run", peer.arguments)}, 1)
    epochs = " + ".join(str(stage["epochs"]) for stage in peer.arguments["plan"]["stages"])
    title = f"Training the {what} plan: {epochs} epochs"
    return output.compare(title, "s", seconds, {"feedline": name})


BENCHMARKS: dict[str, output.Benchmark] = {
    "boundaries": boundaries,
    "resume": resume,
    "drop-in": drop_in,
    "step": step,
    "flowers": flowers,
    "bccd": bccd,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="of resume, drop-in and step")
    parser.add_argument("--seconds", type=float, default=2, help="the least length of a turn")
    parser.add_argument("--fraction", type=float, default=1, help="of the plans' epochs to train")
    output.run("extra", BENCHMARKS, parser)
