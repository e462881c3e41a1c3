"""Train `multilabel` and `regress` on tables of BCCD's boxes, against the constant answer."""

import argparse
import csv
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import metrics

import feedline as fl
from benchmarks import data, output

Row = dict[str, float]

COLUMNS = {
    "multilabel": ["platelet", "several_platelets", "crowded", "large_white_cell"],
    "regress": ["red_cells", "platelets", "white_area"],
}
ORACLES: dict[str, dict[str, Callable[..., float]]] = {
    "multilabel": {
        "map": metrics.average_precision_score,
        "macro_f1": lambda truth, scores: metrics.f1_score(truth, scores >= 0.5, average="macro"),
        "auc": metrics.roc_auc_score,
    },
    "regress": {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    },
}


def write_table(split: str, file: Path) -> dict[str, Row]:
    """Gives each image's row. An area is in pixels of its box."""
    source, rows = fl.open_source(data.real("bccd"), split), {}
    for record in source:
        names = np.array(source.classes)[record.labels]
        areas = np.prod(record.boxes[:, 2:] - record.boxes[:, :2], axis=1)
        red, platelets = (int(np.sum(names == name)) for name in ("RBC", "Platelets"))
        white = round(float(areas[names == "WBC"].sum()))
        tags = map(int, (platelets > 0, platelets > 1, red > 12, white > 40_000))
        values = (*tags, red, platelets, white)
        rows[record.file] = dict(
            zip(COLUMNS["multilabel"] + COLUMNS["regress"], values, strict=True)
        )
    with file.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, ["file", *COLUMNS["multilabel"], *COLUMNS["regress"]])
        writer.writeheader()
        writer.writerows({"file": Path(image).name, **row} for image, row in rows.items())
    return rows


def measure(task: str, options: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, columns = Path(scratch), COLUMNS[task]
        train, val = (write_table(split, folder / f"{split}.csv") for split in ("train", "val"))
        trained, truth = (
            np.array([[row[name] for name in columns] for row in rows.values()])
            for rows in (train, val)
        )

        def by_scikit_learn(scores: Any) -> Row:
            return {name: oracle(truth, scores) for name, oracle in ORACLES[task].items()}

        results = {"the training mean": by_scikit_learn(np.tile(trained.mean(0), (len(truth), 1)))}
        for seed in range(options.seeds):
            started, run = time.process_time(), folder / f"run{seed}"
            figures = fl.train(_plan(task, folder, seed), run, device="cpu", workers=0)
            seconds = time.process_time() - started
            found = fl.load_model(run, device="cpu").predict(list(val))
            scores = [list((each.get("scores") or each["values"]).values()) for each in found]
            theirs = by_scikit_learn(np.array(scores))
            apart = max(abs(figures[name] / value - 1) for name, value in theirs.items())
            results[f"seed {seed}"] = figures | {"apart": apart, "cpu_seconds": seconds}
    names = [*ORACLES[task], *(f"{'r2' if task == 'regress' else 'ap'}/{c}" for c in columns)]
    names += ["apart", "cpu_seconds"]
    rows = [
        (title, *(f"{found[name]:.4g}" if name in found else "" for name in names))
        for title, found in results.items()
    ]
    output.table(f"{task} with a pretrained resnet18", ("", *names), rows)
    return results


def _plan(task: str, folder: Path, seed: int) -> fl.Plan:
    keys = {
        "images": data.real("bccd") / "JPEGImages",
        "columns": {"file": "file", "label": COLUMNS[task]},
    }
    return fl.Plan(
        task=task,
        seed=seed,
        batch_size=16,
        train={"path": folder / "train.csv", **keys},
        val={"path": folder / "val.csv", **keys},
        stages={"epochs": 10, "size": [96, 128], "transforms": ["resize", "flip", "vflip"]},
        val_every=1000,
        model={"name": "resnet18", "pretrained": True},
        optimizer={"name": "adamw", "lr": 1e-3},
        schedule={"name": "cosine", "warmup_epochs": 1},
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    output.run("table_tasks", {task: partial(measure, task) for task in COLUMNS}, parser)
