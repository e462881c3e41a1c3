"""Train `classify_video` on the falls with the plan that `init` writes, and time it."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import feedline as fl
from benchmarks import data, output
from feedline.tools.evaluate import evaluate_model
from feedline.tools.init import write_plan


def falls(options: argparse.Namespace) -> dict[str, Any]:
    folder, results = data.real("falls"), {}
    with tempfile.TemporaryDirectory() as scratch:
        write_plan([folder], plan := Path(scratch, "plan.yaml"), "classify_video", "cpu")
        for seed in range(options.seeds):
            started, run = time.process_time(), Path(scratch, f"run{seed}")
            val = fl.train(fl.Plan.load(plan, [f"seed={seed}"]), run, device="cpu", workers=0)
            seconds = time.process_time() - started
            train = evaluate_model(run, data=folder, split="train", workers=0, device="cpu")
            results[f"seed {seed}"] = {"train": train, "val": val, "cpu_seconds": seconds}
    rows = [
        (title, _right(found["train"]), _right(found["val"]), f"{found['cpu_seconds']:.0f}")
        for title, found in results.items()
    ]
    output.table("The falls", ("", "training videos", "validation videos", "CPU seconds"), rows)
    return results


def _right(figures: dict[str, float]) -> str:
    right = round(figures["accuracy"] * figures["samples"])
    return f"{right} of {figures['samples']} right, loss {figures['loss']:.3f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    output.run("video_classes", {"falls": falls}, parser)
