"""Datasets whose targets can be read off the pixels, and small plans on them."""

import numpy as np
import torch
from torch import nn

import feedline as fl

HERE = "tests.tasks.value_sets"
COLOURS = ["red", "green", "blue"]


class Items(list):
    classes = COLOURS


def lit(count=40, seed=0, classes=COLOURS):
    """A channel is bright where its class is present, except in every tenth of seed 1."""
    rng, items = np.random.default_rng(seed), Items()
    items.classes = classes
    for number in range(count):
        present = rng.random(3) < 0.4
        shown = ~present if (seed, number % 10) == (1, 9) else present
        image = (rng.integers(0, 30, 3) + 200 * shown).astype(np.uint8) + np.zeros((8, 8, 1), "u1")
        items.append({"image": image, "targets": [present[COLOURS.index(c)] for c in classes]})
    return items


def measured(count=40, seed=0, classes=("price", "tiny")):
    """`price` is 50,000 plus 100 times the red, and `tiny` a millionth of the green."""
    rng, items = np.random.default_rng(seed), Items()
    items.classes = classes
    for colour in rng.integers(0, 256, (count, 3)):
        values = {"price": 50_000 + 100 * colour[0], "tiny": 1e-6 * colour[1]}
        items.append((np.full((8, 8, 3), colour, np.uint8), [values[name] for name in classes]))
    return items


def linear(num_classes):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, num_classes))


def constant(*outputs):
    model = linear(len(outputs))
    model[2].weight.data.zero_()
    model[2].bias.data = torch.tensor(outputs, dtype=torch.float32)
    return model


def source(dataset, name="train", **args):
    return {"dataset": f"{HERE}:{dataset}", "name": name, "args": args}


def plan_of(*arguments, **keys):
    return fl.Plan(**keys_of(*arguments, **keys))


def keys_of(task, transforms=("resize",), flags=None, **keys):
    dataset = "lit" if task == "multilabel" else "measured"
    usual = {
        "task": task,
        "batch_size": 8,
        "train": source(dataset),
        "val": source(dataset, "val", count=31, seed=1),
        "stages": {"epochs": 8, "size": 8, "transforms": list(transforms), "flags": flags},
        "model": f"{HERE}:linear",
        "optimizer": {"name": "sgd", "lr": 0.1},
        "val_every": 99,
    }
    return usual | keys


def first_batch(plan):
    return fl.Loader(plan, workers=0, cache=0).batch(0)


def mean_loss(task, model, batch):
    return sum(total / count for total, count in task.loss(model, batch).values())


def onnx_outputs(file, items):
    import onnxruntime

    images = torch.from_numpy(np.stack(items)).movedim(-1, 1).numpy()
    return onnxruntime.InferenceSession(file).run(None, {"images": images})[0]
