"""Train `pose` on the glue tubes and `instances` on COCO's people, with what `init` chooses."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import feedline as fl
from benchmarks import data, output
from feedline.tools.evaluate import evaluate_model
from feedline.tools.init import write_plan

#: Each task's data, and the start of its figures' names.
TASKS = {"pose": ("glue-tubes", "keypoint_"), "instances": ("coco-people", "mask_")}


def train(task: str, options: argparse.Namespace) -> dict[str, Any]:
    name, prefix = TASKS[task]
    folder, figures = data.real(name), [f"{prefix}ap50", f"{prefix}ap", "ap50", "ap"]
    with tempfile.TemporaryDirectory() as scratch:
        run = (options.out or Path(scratch)) / task
        write_plan([folder], Path(scratch, "plan.yaml"), task, device="cpu")
        plan = fl.Plan.load(Path(scratch, "plan.yaml"), [f"seed={options.seed}"])
        started = time.process_time()
        splits = {"val": fl.train(plan, run, workers=0, device="cpu")}
        seconds = time.process_time() - started
        splits["train"] = evaluate_model(run, data=folder, split="train", workers=0, device="cpu")
    rows = [(split, *(f"{own[each]:.3f}" for each in figures)) for split, own in splits.items()]
    output.table(f"{task} on {name}, after {seconds:.0f} CPU seconds", ("split", *figures), rows)
    return splits | {"cpu_seconds": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="keep the runs in this folder")
    output.run("rcnn", {task: lambda options, t=task: train(t, options) for task in TASKS}, parser)
