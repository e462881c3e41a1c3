"""Seconds to train what a plan describes, without feedline.

`plan` is a dict in which every stage spells out its size, batch size and transforms. Both loops
take the plan's number of steps with AdamW, and go over the validation split once, at the end.
"""

import itertools
import math
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from benchmarks.peers.stock import endless
from benchmarks.timing import WORKERS


def stock_loop(plan: dict[str, Any]) -> float:
    """ImageFolder, torchvision's random resized crop and flip, and a timm model."""
    import timm
    from torchvision.datasets import ImageFolder
    from torchvision.transforms import v2

    def folder(split: str, *transforms: Any) -> ImageFolder:
        normalise = v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
        to_floats = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), normalise]
        return ImageFolder(Path(plan["train"][0], split), v2.Compose([*transforms, *to_floats]))

    start = time.perf_counter()
    records = folder("train")
    name, pretrained = plan["model"]["name"], plan["model"].get("pretrained", False)
    model = timm.create_model(name, pretrained, num_classes=len(records.classes))
    learn = _Learner(model, plan, len(records))
    for stage in plan["stages"]:
        dataset = folder("train", v2.RandomResizedCrop(stage["size"]), v2.RandomHorizontalFlip())
        batches = endless(dataset, stage["batch_size"])
        for images, labels in itertools.islice(batches, _steps(stage, len(records))):
            learn(torch.nn.functional.cross_entropy(model(images), labels))
    validation = folder("val", v2.Resize(stage["size"]), v2.CenterCrop(stage["size"]))
    model.eval()
    with torch.inference_mode():
        for images, _ in DataLoader(validation, stage["batch_size"], num_workers=WORKERS):
            model(images)
    return time.perf_counter() - start


def yolox_loop(plan: dict[str, Any]) -> float:
    """The YOLOX package's model, loss, weight average and loader, with its cache in memory."""
    import cv2
    from yolox.config import YoloxConfig
    from yolox.data import MosaicDetection, TrainTransform, worker_init_reset_seed
    from yolox.utils import ModelEMA, postprocess

    cv2.setNumThreads(0)
    start = time.perf_counter()
    size = (plan["stages"][0]["size"],) * 2
    records = _bccd(plan["train"][0], "train", size)
    config = YoloxConfig.get_named_config(plan["model"]["name"])
    config.num_classes = len(BCCD_CLASSES)
    model = config.get_model()
    learn, average = _Learner(model, plan, len(records)), ModelEMA(model, 0.9998)
    for stage in plan["stages"]:
        used = _by_name(stage["transforms"])
        dataset = MosaicDetection(
            records,
            size,
            mosaic="mosaic" in used,
            mosaic_prob=used.get("mosaic", {}).get("p", 1),
            mosaic_scale=used.get("affine", {}).get("scale", (0.1, 2)),
            enable_mixup="mixup" in used,
            preproc=TrainTransform(max_labels=120),
        )
        model.head.use_l1 = stage["flags"].get("l1_loss", False)
        batches = endless(dataset, stage["batch_size"], worker_init_fn=worker_init_reset_seed)
        for images, targets, *_ in itertools.islice(batches, _steps(stage, len(records))):
            learn(model(images, targets)["total_loss"])
            average.update(model)
    validation = _bccd(plan["train"][0], "val", size)
    with torch.inference_mode():
        for images, *_ in DataLoader(validation, stage["batch_size"], num_workers=WORKERS):
            postprocess(average.ema(images), config.num_classes, 0.001, 0.65)
    return time.perf_counter() - start


BCCD_CLASSES = {"Platelets": 0, "RBC": 1, "WBC": 2}


def _bccd(root: str, split: str, size: tuple[int, ...]) -> Any:
    """Every image is read into memory at once, so the link that gives VOC's layout can go."""
    from yolox.data import ValTransform
    from yolox.data.datasets.voc import AnnotationTransform, VocDetection

    with tempfile.TemporaryDirectory() as devkit:
        Path(devkit, "VOC2007").symlink_to(root)
        labels = AnnotationTransform(BCCD_CLASSES)
        return VocDetection(devkit, [("2007", split)], size, ValTransform(), labels, cache=True)


class _Learner:
    """Takes an AdamW step on a cosine schedule for each loss that it is called with."""

    def __init__(self, model: torch.nn.Module, plan: dict[str, Any], records: int) -> None:
        steps = sum(_steps(stage, records) for stage in plan["stages"])
        self.optimizer = torch.optim.AdamW(model.parameters(), plan["optimizer"]["lr"])
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, steps)

    def __call__(self, loss: torch.Tensor) -> None:
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.schedule.step()


def _steps(stage: dict[str, Any], records: int) -> int:
    return stage["epochs"] * math.ceil(records / stage["batch_size"])


def _by_name(transforms: list[Any]) -> dict[str, dict[str, Any]]:
    pairs = ({each: {}} if isinstance(each, str) else each for each in transforms)
    return {name: arguments for pair in pairs for name, arguments in pair.items()}
