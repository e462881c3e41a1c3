"""Kill a run at random moments, and compare how it ends with a run that nothing disturbed.

python -m benchmarks.kills [--kills 20] [--seed 0]
"""

import argparse
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from benchmarks.output import machine
from feedline.cli.main import main as feedline
from feedline.training.checkpoints.run_folder import checkpoint_files

PLAN = """\
task: classify
batch_size: 8
train: [{{path: data, holdout: 8}}]
stages:
  - {{steps: {steps}, size: 32, transforms: [random_resized_crop, flip, mixup]}}
  - {{steps: {steps}, size: 40, transforms: [flip], batch_size: 6}}
model: {{name: test_resnet, args: {{drop_rate: 0.2}}}}    # has batch norm
optimizer: adamw
schedule: {{name: cosine, warmup_steps: 5}}
ema: 0.99
checkpoint_every: 3
"""
STEPS_PER_KILL = 12
TIMINGS = ("samples_per_second", "data_wait")


class Outcome(NamedTuple):
    resumed_from: list[int]  #: the latest checkpoint's step after each kill
    during_a_save: int  #: kills that left a file half written
    same_models: bool  #: the last and the best, byte for byte
    same_metrics: bool


def kill_and_compare(folder: Path, kills: int, seed: int = 0) -> Outcome:
    steps, rng = STEPS_PER_KILL * (kills + 1), random.Random(seed)
    plan, calm, killed = _write_plan(folder, steps), folder / "calm", folder / "killed"
    resumed_from, during_a_save = [], 0
    for number in range(kills):
        step = STEPS_PER_KILL * number + rng.randrange(STEPS_PER_KILL)
        _kill(plan, killed, step, None if number % 2 else rng.uniform(0, 0.1))
        resumed_from.append(_saved_step(killed))
        during_a_save += _is_saving(killed)
    for out in (calm, killed):
        process = _start(plan, out)
        process.join()
        if process.exitcode:
            raise RuntimeError(out.with_suffix(".log").read_text())
    models = ("model.safetensors", "best.safetensors")
    same = all((calm / name).read_bytes() == (killed / name).read_bytes() for name in models)
    return Outcome(resumed_from, during_a_save, same, _metrics(calm) == _metrics(killed))


def _kill(plan: Path, out: Path, step: int, delay: float | None) -> None:
    """Train past `step`, then kill after `delay` seconds, or with None in the next save."""
    step, process = max(step, _saved_step(out) + 1), _start(plan, out)

    def wait_until(condition: Callable[[], bool]) -> None:
        while not condition():
            if not process.is_alive():
                raise RuntimeError(out.with_suffix(".log").read_text())
            time.sleep(0.0005)

    wait_until(lambda: _saved_step(out) >= step)
    if delay is None:
        wait_until(lambda: _is_saving(out))
    else:
        time.sleep(delay)
    process.kill()
    process.join()


def _start(plan: Path, out: Path) -> BaseProcess:
    """The command, forked from a server that has imported torch, so that it starts at once."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["feedline.training.run", "torch._dynamo", "timm"])
    process = context.Process(target=_train, args=(plan, out))
    process.start()
    return process


def _train(plan: Path, out: Path) -> None:
    with out.with_suffix(".log").open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    torch.set_num_threads(1)
    sys.argv = ["feedline", "train", str(plan), f"--out={out}", "--workers=1", "--device=cpu"]
    feedline()


def _write_plan(folder: Path, steps: int) -> Path:
    rng = np.random.default_rng(0)
    for number in range(64):
        file = folder / "data" / "ab"[number % 2] / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 200 + number % 2 * 50, (48, 48, 3), np.uint8)).save(file)
    (folder / "plan.yaml").write_text(PLAN.format(steps=steps // 2))
    return folder / "plan.yaml"


def _saved_step(run: Path) -> int:
    return max((int(file.stem.removeprefix("step-")) for file in checkpoint_files(run)), default=0)


def _is_saving(run: Path) -> bool:
    return any(run.glob("checkpoints/.*.partial"))


def _metrics(run: Path) -> list[dict[str, Any]]:
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [{key: value for key, value in line.items() if key not in TIMINGS} for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(machine(), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        outcome = kill_and_compare(Path(folder), options.kills, options.seed)
    for name, value in outcome._asdict().items():
        print(f"{name.replace('_', ' ')}: {value}")
    sys.exit(not (outcome.same_models and outcome.same_metrics))


if __name__ == "__main__":
    main()
