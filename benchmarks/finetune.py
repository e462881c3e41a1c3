"""Compare ways of fine-tuning on small data. `init` writes the best of them."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import feedline as fl
from benchmarks import data, output
from feedline.tools.init import write_plan

DINOV2 = {"name": "transformers/facebook/dinov2-small", "pretrained": True}
DETR = {"name": "transformers/facebook/detr-resnet-50", "pretrained": True}
CROPS = [{"random_resized_crop": {"scale": [0.35, 1]}}, "flip"]
CLOSE = [{"random_resized_crop": {"scale": [0.7, 1]}}, "flip"]


def _classifier(model: Any, main: dict[str, Any], finish: dict[str, Any], **rates: Any) -> Any:
    return {
        "task": "classify",
        "batch_size": 16,
        "stages": [
            {"epochs": 12, "size": 160, "transforms": CROPS} | main,
            {"epochs": 3, "size": 224, "transforms": CLOSE} | finish,
        ],
        "val_transforms": [{"center_crop": {"fraction": 0.95}}],
        "model": model,
        "optimizer": {"name": "adamw", "weight_decay": 0.05, "decay_biases": False} | rates,
        "schedule": {"name": "cosine", "warmup_epochs": 1},
    }


def _resnet(main: dict[str, Any], finish: dict[str, Any], **rates: Any) -> Any:
    return _classifier({"name": "resnet18", "pretrained": True}, main, finish, **rates)


def _detector(model: Any, **stage: Any) -> Any:
    stages = {"steps": 288, "size": 320} | stage
    return {"task": "detect", "batch_size": 4, "stages": stages, "model": model}


#: Each recipe's plan, but for its data. None is what `init` writes.
RECIPES: dict[str, dict[str, Any]] = {
    "flowers": {
        "resnet18": _resnet({}, {}, lr=1e-3),
        "resnet18-frozen": _resnet({"freeze": "backbone"}, {}, lr=1e-2),
        "resnet18-scaled": _resnet({}, {}, lr=3e-3, lr_scale={"backbone": 0.1}),
        "dinov2": _classifier(DINOV2, {"epochs": 4, "size": 168}, {"epochs": 1}, lr=1e-4),
        "init": None,
    },
    "cones": {
        "yolox-nano": _detector("yolox-nano", steps=1000)
        | {"optimizer": {"name": "adamw", "lr": 2e-3, "weight_decay": 0.05}},
        "detr": _detector(DETR),
        "detr-thawed": _detector(DETR, freeze=[]),
        "init": None,
    },
}
FIGURES = {"flowers": ("accuracy", "loss"), "cones": ("ap50", "ap")}


def compare(name: str, options: argparse.Namespace) -> dict[str, Any]:
    rows, runs = [], []
    for recipe, keys in RECIPES[name].items():
        for seed in range(options.seeds) if recipe in (options.only or [recipe]) else ():
            plan = _plan(data.real(name), keys).model_copy(update={"seed": seed, "val_every": 999})
            wall, cpu = time.perf_counter(), time.process_time()
            figures = fl.train(plan, workers=0, device="cpu")
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            runs.append({"recipe": recipe, "seed": seed, "wall": wall, "cpu": cpu} | figures)
            cells = (f"{figures[figure]:.3f}" for figure in FIGURES[name])
            rows.append((recipe, str(seed), *cells, f"{wall:.0f}", f"{cpu:.0f}"))
    output.table(name, ("recipe", "seed", *FIGURES[name], "seconds", "CPU seconds"), rows)
    return {"runs": runs}


def _plan(folder: Path, keys: dict[str, Any] | None) -> fl.Plan:
    if keys:
        return fl.Plan(train=folder, **keys)
    with tempfile.TemporaryDirectory() as scratch:
        write_plan([folder], Path(scratch, "plan.yaml"), device="cpu")
        return fl.Plan.load(Path(scratch, "plan.yaml"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", action="append", metavar="RECIPE")
    benchmarks = {name: lambda options, name=name: compare(name, options) for name in RECIPES}
    output.run("finetune", benchmarks, parser)
