"""Train the built-in inpaint and views models, and compare them with plain mean colours."""

import argparse
import time
from collections import defaultdict
from statistics import mean
from typing import Any

import torch

import feedline as fl
from benchmarks import data, output
from feedline.models.inpainter import Inpainter
from feedline.models.plane_sweep import PlaneSweep
from feedline.tools.demo import write_demo


def inpaint(options: argparse.Namespace) -> dict[str, Any]:
    crop = {"random_resized_crop": {"scale": [0.2, 1]}}
    transforms = [{"clip": {"stride": 2}}, crop, "flip", "color_jitter", "holes"]
    plan = fl.Plan(
        task="inpaint",
        batch_size=4,
        train=[{"path": data.real("videos"), "holdout": 1, "repeat": 200}],
        stages=[{"epochs": 4, "size": [72, 128], "transforms": transforms}],
        val_every=4,
        optimizer={"name": "adamw", "lr": 2e-3},
        schedule={"name": "cosine", "warmup_steps": 20},
    )
    return _compare("inpainter, on real videos with one held out", plan, Inpainter)


def views(options: argparse.Namespace) -> dict[str, Any]:
    plan = fl.Plan.load(write_demo("views", data.GENERATED))
    return _compare("plane-sweep, on the demo's held-out scenes", plan, PlaneSweep)


def _compare(title: str, plan: fl.Plan, model: type[torch.nn.Module]) -> dict[str, Any]:
    started = time.perf_counter()
    torch.manual_seed(0)
    with fl.Loader(plan, workers=0) as loader, fl.Loader(plan, split="val", workers=0) as val:
        trainer = fl.Trainer(model(), loader, val, device="cpu")
        figures = {
            "mean colour": _mean_colour_psnr(val),
            "untrained": trainer.evaluate()["psnr"],
            "trained": trainer.fit()["psnr"],
        }
    seconds, floor = time.perf_counter() - started, figures["mean colour"]
    rows = [(name, f"{value:.2f}", f"{value - floor:+.2f}") for name, value in figures.items()]
    output.table(f"{title} ({seconds:.0f} s)", ("", "PSNR, dB", "gain"), rows)
    return {"title": title, "psnr": figures, "seconds": seconds}


def _mean_colour_psnr(val: fl.Loader) -> float:
    """With each true frame's mean colour in its holes, or all over a target view."""
    by_record = defaultdict(list)
    for batch in val:
        truth = batch.images[:, getattr(batch, "inputs", 0) :].double()
        wrong = (truth - truth.mean((-2, -1), keepdim=True)) * getattr(batch, "masks", 1)
        psnr = 10 * torch.log10(255**2 / wrong.square().mean((-3, -2, -1)))
        counted = getattr(batch, "counted", torch.ones_like(psnr, dtype=torch.bool))
        for name, values, counts in zip(batch.ids, psnr, counted, strict=True):
            by_record[name] += values[counts].tolist()
    return mean(map(mean, by_record.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    output.run("baselines", {"inpaint": inpaint, "views": views}, parser)
