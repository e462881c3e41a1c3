"""Validation and prediction see a JPEG's whole decode, which a PNG of it stands for here."""

import numpy as np
import pytest
import torch
from PIL import Image

import feedline as fl
from feedline.loader.workers.store import shared_store
from feedline.media import image
from tests.sources.still_files import voc_xml


def twins(root, name):
    """The same picture under `root`/jpg and `root`/png."""
    noise = np.random.default_rng(0).integers(0, 256, (192, 256, 3), np.uint8)
    jpg, png = (root / kind / f"{name}.{kind}" for kind in ("jpg", "png"))
    for file in (jpg, png):
        file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise).save(jpg)
    Image.open(jpg).save(png)
    return jpg, png


def validation(task, folder, size=32, cache=0):
    plan = fl.Plan(task=task, train=folder, val=folder, stages={"epochs": 1, "size": size})
    return fl.Loader(plan, split="val", workers=0, cache=cache)


@pytest.mark.parametrize("task", ["classify", "detect", "inpaint"])
def test_a_jpeg_is_validated_with_the_pixels_of_its_whole_decode(tmp_path, task):
    for name in ("a/0", "a/1", "b/0", "b/1"):
        for file in twins(tmp_path, name):
            if task == "detect":
                file.with_suffix(".xml").write_text(voc_xml(("cat", 1, 1, 9, 9), size=(256, 192)))
    batches = []
    for kind in ("jpg", "png"):
        with validation(task, str(tmp_path / kind)) as loader:
            batches.append(loader.batch(0).images.clone())
    assert torch.equal(*batches)


def test_large_photos_are_cached_at_the_size_of_validation(tmp_path, monkeypatch):
    for name in ("a/0", "a/1", "b/0", "b/1"):
        twins(tmp_path, name)
    store = shared_store(100_000)  # less than one photo
    with validation("classify", str(tmp_path / "jpg"), cache=100_000) as loader:
        first = loader.batch(0).images.clone()
        monkeypatch.delattr(image, "decode")
        assert torch.equal(loader.batch(0).images, first)
    assert store.cache.has_room(50_000)
