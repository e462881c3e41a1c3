"""feedline's side of the training benchmarks, and the bare loop that its trainer is held to."""

import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import torchvision
import yaml

import feedline as fl
from benchmarks.timing import Feed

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


def trainer_steps() -> Feed:
    model, batches = _small_job()
    trainer = fl.Trainer(model, batches, optimizer="sgd", lr=0.01, loss=torch.nn.CrossEntropyLoss())
    while True:
        trainer.train_epoch()
        yield len(batches)


def bare_steps() -> Feed:
    model, batches = _small_job()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    while True:
        for images, labels in batches:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        yield len(batches)


def _small_job() -> tuple[torch.nn.Module, list[tuple[torch.Tensor, torch.Tensor]]]:
    """Steps short enough for the trainer's own cost to show."""
    torch.manual_seed(0)
    batches = [(torch.randn(32, 3, 32, 32), torch.randint(10, (32,))) for _ in range(8)]
    return torchvision.models.resnet18(num_classes=10), batches
