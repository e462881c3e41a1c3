"""Folders of very small photographs, and plans over them."""

import zlib

import numpy as np
import torch
from PIL import Image

import feedline as fl


def write_photos(folder, **counts):
    """So many JPEGs per class, each of its own size and contents."""
    for name, count in counts.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            rng = np.random.default_rng(zlib.crc32(f"{folder.name}/{name}/{number}".encode()))
            image = Image.fromarray(rng.integers(0, 256, (6, 6, 3), np.uint8))
            image.resize(rng.integers(24, 90, 2).tolist()).save(folder / name / f"{number}.jpg")
    return folder


def plan_of(train, *stages, **keys):
    """By default two epochs at 8 pixels, in batches of 4."""
    stages = [{"size": 8} | stage for stage in stages or [{"epochs": 2}]]
    return fl.Plan(**{"task": "classify", "batch_size": 4, "train": train, "stages": stages} | keys)


def loader_of(train, *stages, split="train", **keys):
    return fl.Loader(plan_of(train, *stages, **keys), split=split, workers=0, cache=0)


def rest_of(loader):
    """Every batch from the loader's step to the plan's end."""
    return [batch for _ in range(loader.epoch, loader.epochs) for batch in loader]


def ids_of(batches):
    return [id_ for batch in batches for id_ in batch.ids]


def assert_make_up(slices, whole):
    """The batches in `slices`, side by side, are `whole`."""
    assert ids_of(slices) == whole.ids
    assert {(each.step, each.epoch, each.stage) for each in slices} == {
        (whole.step, whole.epoch, whole.stage)
    }
    for field in ("images", "labels", "targets"):
        joined = torch.cat([getattr(each, field) for each in slices])
        assert torch.equal(joined, getattr(whole, field)), field
