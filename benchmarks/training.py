"""feedline's side of the training benchmarks, and the bare loop that its trainer is held to."""

import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import torchvision
import yaml

import feedline as fl

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


def example(name: str, root: Path, fraction: float) -> dict[str, Any]:
    """An example's plan on `root`, with a fraction of its epochs and validation only at the end.

    Its stages spell out what they take from the stage before, so that peers can follow them.
    """
    plan = yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())
    plan.pop("val", None)
    plan["train"] = [str(root)]
    plan["optimizer"]["lr"] = float(plan["optimizer"]["lr"])  # YAML reads 1e-3 as text
    if isinstance(plan["model"], str):
        plan["model"] = {"name": plan["model"]}
    if "warmup_epochs" in plan.get("schedule", {}):
        plan["schedule"]["warmup_epochs"] *= fraction
    inherited = {"batch_size": plan["batch_size"], "flags": {}}
    for stage in plan["stages"]:
        stage |= inherited | stage
        stage |= {"epochs": max(1, round(stage["epochs"] * fraction)), "val_every": 10**6}
        inherited = {key: stage[key] for key in ("size", "transforms", "batch_size", "flags")}
    return plan


def whole_run(plan: dict[str, Any]) -> float:
    """Seconds for `fl.train`, with its checkpoints, logs and report."""
    import timm  # noqa: F401 (the peers' imports are not timed either)

    train = fl.train
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        train(fl.Plan(**plan), out=Path(folder, "run"))
        return time.perf_counter() - start


def step_rates(pairs: int) -> tuple[list[float], list[float]]:
    """Steps per second of a bare loop and of the trainer, which take turns step by step.

    The machine's speed drifts over seconds by more than they differ. Each of the trainer's steps
    is a whole epoch here, which can only count against it.
    """
    torch.manual_seed(0)
    images, labels = torch.randn(32, 3, 32, 32), torch.randint(10, (32,))
    model, twin = (torchvision.models.resnet18(num_classes=10) for _ in range(2))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    trainer = fl.Trainer(twin, [(images, labels)], optimizer="sgd", lr=1e-4, device="cpu")

    def bare() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    rates: tuple[list[float], list[float]] = [], []
    for _ in range(pairs + 1):
        for step, seen in zip((bare, trainer.train_epoch), rates, strict=True):
            start = time.perf_counter()
            step()
            seen.append(1 / (time.perf_counter() - start))
    return rates[0][1:], rates[1][1:]
