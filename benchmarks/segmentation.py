"""Train a U-Net on the Dubai tiles for 150 steps, and check its figures against scikit-learn's."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import metrics

import feedline as fl
from benchmarks import data, output


def dubai(options: argparse.Namespace) -> dict[str, Any]:
    rows, runs = [], []
    for seed in range(options.seeds):
        plan = fl.Plan(
            task="segment",
            seed=seed,
            batch_size=8,
            train={"path": data.dubai_split(), "classes": data.DUBAI_CLASSES},
            stages={
                "steps": 150,
                "size": 128,
                "transforms": [{"random_crop": {"short_side": 256}}, "flip", "vflip", "rot90"],
            },
            val_size=256,
            val_transforms="resize",
            val_every=1000,
            model={"name": "smp/unet", "pretrained": True},
            optimizer={"name": "adamw", "lr": 1e-3},
            schedule={"name": "cosine", "warmup_steps": 10},
        )
        with tempfile.TemporaryDirectory() as run:
            started = time.perf_counter()
            figures = fl.train(plan, run, device="cpu")
            seconds, theirs = time.perf_counter() - started, _by_scikit_learn(Path(run))
        apart = max(abs(figures[name] - value) for name, value in theirs.items())
        runs.append({"figures": figures, "scikit-learn": theirs, "seconds": seconds})
        cells = (f"{figures[name]:.3f}" for name in theirs)
        rows.append((str(seed), *cells, f"{apart:.1e}", f"{seconds:.0f}"))
    head = ("seed", "mIoU", "pixel accuracy", "Dice", "from scikit-learn's", "seconds")
    output.table("smp/unet on a pretrained resnet18", head, rows)
    return {"runs": runs}


def _by_scikit_learn(run: Path) -> dict[str, float]:
    """On what `predict` makes of the validation photos."""
    records = list(fl.open_source(data.dubai_split(), "val", classes=data.DUBAI_CLASSES))
    results = fl.load_model(run, device="cpu").predict([record.file for record in records])
    truth = np.concatenate([record.mask.ravel() for record in records])
    guess = np.concatenate([result["mask"].ravel() for result in results])
    truth, guess = truth[truth != 255], guess[truth != 255]
    return {
        "miou": metrics.jaccard_score(truth, guess, average="macro"),
        "pixel_accuracy": metrics.accuracy_score(truth, guess),
        "dice": metrics.f1_score(truth, guess, average="macro"),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    output.run("segmentation", {"dubai": dubai}, parser)
