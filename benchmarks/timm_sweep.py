"""Trains a small model of each timm family for three steps on the CPU, to find crashes."""

import argparse
import json
import math
import multiprocessing
import signal
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torch._dynamo  # optimizers import it, which each fork would pay for
from PIL import Image

import feedline as fl
from feedline.errors import first_line
from feedline.training.run import train

STEPS, BATCH_SIZE = 3, 2
SIDES = (64, 84, 96, 224)  # pixels; a model that refuses them all gets its published size
#: Words in the names of a family's small models. Only those with the earliest word are measured.
SMALL_WORDS = (
    *("test_", "zepto", "atto", "femto", "pico", "nano", "xxs", "xxtiny", "tiny", "_ti", "xs"),
    *("small", "_t", "_s", "b0", "a0", "18", "121", "26", "50", "base", ""),
)
MEASURED = 4  # of each family
#: A CPU cannot train these in channels-last, so they are tried besides their families' own.
ALSO = ("repvgg_a0", "mobileone_s0", "fastvit_s12")


def small_model(family: str) -> str:
    names = timm.list_models(module=family)
    names = next(found for word in SMALL_WORDS if (found := [n for n in names if word in n]))
    return min(names[:MEASURED], key=_parameter_count)


def _parameter_count(name: str) -> float:
    try:
        with torch.device("meta"):
            return sum(parameter.numel() for parameter in timm.create_model(name).parameters())
    except (RuntimeError, NotImplementedError):  # it reads a tensor's values as it is built
        return math.inf


def write_data(root: Path) -> None:
    rng = np.random.default_rng(0)
    for split, count in (("train", STEPS * BATCH_SIZE), ("val", BATCH_SIZE)):
        for number in range(count):
            folder = root / split / "ab"[number % 2]
            folder.mkdir(parents=True, exist_ok=True)
            pixels = rng.integers(0, 256, (64, 64, 3), np.uint8)
            Image.fromarray(pixels).save(folder / f"{number}.png")


def train_model(name: str, data: Path) -> str:
    """Train and validate, and say at which size."""

    def attempt(size: list[int]) -> str:
        plan = fl.Plan(
            task="classify",
            train=[data],
            batch_size=BATCH_SIZE,
            stages=[{"epochs": 1, "size": size}],
            model=name,
            optimizer={"name": "sgd", "lr": 1e-5, "weight_decay": 0.05, "decay_biases": False},
        )
        loss = train(plan, workers=0, cache=0, device="cpu")["loss"]
        if not math.isfinite(loss):
            raise ArithmeticError(f"the validation loss is {loss}")
        return f"{size[0]} × {size[1]}"

    for side in SIDES:
        try:
            return attempt([side, side])
        except fl.FeedlineError as error:
            if "size" not in str(error) and "could not build" not in str(error):
                raise
    published = timm.models.get_pretrained_cfg(name)
    return attempt(list(published.input_size[1:]) if published else [224, 224])


def in_a_fork(work: Callable[[], str], seconds: float) -> tuple[bool, str]:
    """Whether `work` ended well, and its answer or else what went wrong."""

    def child(answers: Connection) -> None:
        try:
            answers.send((True, work()))
        except Exception as error:
            answers.send((False, f"{type(error).__name__}: {first_line(error)}"))

    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=child, args=(theirs,))
    process.start()
    process.join(seconds)
    if (status := process.exitcode) is None:
        process.kill()
        process.join()
        return False, f"still running after {seconds:g} s"
    if status < 0:
        return False, f"killed by {signal.Signals(-status).name}"
    return ours.recv() if ours.poll() else (False, f"exit status {status}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="families or models (default: all)"
    )
    parser.add_argument("--seconds", type=float, default=600, help="the limit for one model")
    parser.add_argument("--json", type=Path, default=Path("runs/benchmarks/timm_sweep.json"))
    options = parser.parse_args()
    options.json.parent.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    families = timm.list_modules()
    results: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as folder:
        write_data(data := Path(folder))
        for given in options.names or [*ALSO, *families]:
            name = small_model(given) if given in families else given
            passed, note = in_a_fork(lambda name=name: train_model(name, data), options.seconds)
            print(f"{'ok' if passed else 'FAILED':6} {given:28} {name:40} {note}", flush=True)
            results.append({"name": given, "model": name, "passed": passed, "note": note})
            options.json.write_text(json.dumps({"timm": timm.__version__, "results": results}))
    failed = [result["model"] for result in results if not result["passed"]]
    print(f"{len(results) - len(failed)} of {len(results)} passed with timm {timm.__version__}.")
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
